import threading

import pytest
import sample_kernels
from support import eventually, output_of, start_script

import outlive as ol


def test_results_keep_their_order_and_a_failure_costs_one_item(fresh):
    weights = fresh.upload([2.0], sealed=True)

    def on_device(n):
        if n == 5:
            return sample_kernels.store(fresh, None)
        with fresh.job():
            return (fresh.upload([12 // (n - 3)]) * weights).download()

    with ol.Pipeline(int, on_device, lambda row: row.item(), capacity=4) as pipeline:
        feeder = threading.Thread(
            target=lambda: [*map(pipeline.push, "01234567"), pipeline.close()]
        )
        feeder.start()
        outcomes = [
            type(each.exception()) if each.exception() else each.result() for each in pipeline
        ]
    feeder.join()
    assert outcomes == [-8, -12, -24, ZeroDivisionError, 24, ol.FaultError, 8, 6]


def test_stages_overlap_and_a_last_future_is_awaited(device):
    meeting = threading.Barrier(2, timeout=60)

    def stage_for(own):
        return lambda n: (n == own and meeting.wait(), n)[1]

    with ol.Pipeline(stage_for(1), stage_for(0), lambda n: device.upload(n).download()) as pipeline:
        assert pipeline.push(0) and pipeline.push(1)
        assert [pipeline.pop().result() for _ in range(2)] == [0, 1]


def test_it_is_bounded_and_closing_wakes_a_push():
    with ol.Pipeline(str, capacity=2) as pipeline:
        assert [pipeline.try_push(n) for n in range(3)] == [True, True, False]
        assert pipeline.pop().result() == "0" and pipeline.push(3)
        threading.Timer(0.05, pipeline.close).start()
        assert not pipeline.push(4)
        assert [each.result() for each in pipeline] == ["1", "3"] and pipeline.pop() is None
    for stages, capacity in [((), 1), ((str,), 0), ((str, 8), 1)]:
        with pytest.raises(ol.InvalidArgumentError):
            ol.Pipeline(*stages, capacity=capacity)


def test_the_end_of_its_block_drops_what_has_not_started():
    began, ended = threading.Event(), threading.Event()
    seen = []

    def stage(n):
        began.set()
        assert ended.wait(60)
        seen.append(n)

    with ol.Pipeline(stage) as pipeline:
        assert pipeline.push(0) and pipeline.push(1) and pipeline.push(2) and began.wait(60)
        pipeline._inside[-1].add_done_callback(lambda _: ended.set())
    assert seen == [0] and list(pipeline)[-1].cancelled()


def test_a_forked_child_is_refused_and_an_exit_is_clean():
    script = """
        import warnings
        warnings.simplefilter("ignore")
        pipeline = ol.Pipeline(str)
        pipeline.push(1)
        if os.fork() == 0:
            try:
                pipeline.pop()
            except ol.ClosedError:
                os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert output_of(start_script(script)) == "7\n"


def test_the_end_of_its_block_cancels_the_futures_of_its_stages(device):
    requests = []
    with ol.Batcher(device, lambda x: x, 0.0, sizes=[4], delay=600) as batcher:

        def ask(n):
            requests.append(batcher.submit(n))
            return requests[-1]

        with ol.Pipeline(ask, float) as pipeline:
            assert pipeline.push(1) and pipeline.push(2)
            eventually(lambda: len(requests) == 2)
    assert all(isinstance(each.exception(), ol.CancelledError) for each in requests)


def test_a_stage_that_launches_a_graph_of_draws_goes_on_after_a_fault(fresh):
    expected = ol.random.default_rng(3, device=fresh).random(4).tolist()
    rng = ol.random.default_rng(3, device=fresh)
    with fresh.record() as graph:
        draw = rng.random()

    def stage(n):
        if n == 2:
            assert isinstance(sample_kernels.store(fresh, None).exception(), ol.FaultError)
        with fresh.job():
            graph.launch()
            return draw.download()

    with ol.Pipeline(stage, float) as pipeline:
        assert all(map(pipeline.push, range(4)))
        assert [pipeline.pop().result() for _ in range(4)] == expected
