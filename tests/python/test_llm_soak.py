"""Many clients, disconnects, too few pages and killed workers, all at once.

OUTLIVE_KILLS sets the number of kills.
"""

import concurrent.futures
import os
import threading
import time

import numpy as np
from support import eventually, kill_worker
from tiny_llm import events, random_request, serving

CLIENTS = 64
KILLS = int(os.environ.get("OUTLIVE_KILLS", "1000"))


def test_each_answer_is_the_one_that_its_request_gets_alone(tiny):
    random = np.random.default_rng(0)
    cases = []
    for prompt, settings in (random_request(random) for _ in range(200)):
        answer = tiny.generate(prompt, **settings)
        body = {"prompt": prompt, "logprobs": 0, "return_token_ids": True, **settings}
        cases.append((body, (answer.tokens, answer.logprobs, answer.text)))
    before, ended = tiny.statistics(), threading.Event()

    def joined(choices):
        return (
            [token for each in choices for token in each["token_ids"]],
            [logprob for each in choices for logprob in each["logprobs"]["token_logprobs"]],
            "".join(each["text"] for each in choices),
        )

    def use(client, seed):
        own, answered = np.random.default_rng(seed), 0
        while not ended.is_set() or not answered:
            body, expected = cases[own.integers(len(cases))]
            how = own.choice(["whole", "streamed", "leaves"])
            if how == "leaves":
                with client.open("/v1/completions", body | {"stream": True}) as response:
                    if own.random() < 0.5:
                        tokens = next(events(response))["choices"][0]["token_ids"]
                        assert tokens == expected[0][: len(tokens)]
                continue
            chunks = [client.complete(**body)] if how == "whole" else client.chunks(**body)
            assert joined([chunk["choices"][0] for chunk in chunks]) == expected
            answered += 1
        return answered

    with serving(tiny) as client, concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        users = [pool.submit(use, client, seed) for seed in range(CLIENTS)]
        try:
            for _ in range(KILLS):
                # A request that meets eight deaths with no token between them is given up.
                tokens = tiny.statistics().generated_tokens
                eventually(lambda since=tokens: tiny.statistics().generated_tokens > since + 8)
                time.sleep(random.uniform(0, 0.01))
                kill_worker(tiny.device)
        finally:
            ended.set()
        answered = sum(each.result() for each in users)
        eventually(lambda: tiny.statistics().running + tiny.statistics().waiting == 0)
    after = tiny.statistics()
    print(f"{answered} answers through {KILLS} kills: {after}")
    assert (after.pages_in_use, after.failed) == (0, before.failed)
    assert after.recoveries - before.recoveries >= KILLS * 0.9
    assert after.evictions > before.evictions and after.shared_tokens > before.shared_tokens
