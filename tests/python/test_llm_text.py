"""Text into tokens and back: control tokens, chat templates, characters and stop strings."""

import json

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tiny_llm import CONTROLS, END, START, TEXT, write_tokenizer

import outlive as ol
from outlive._llm.detokenizer import Detokenizer
from outlive._llm.prompts import Prompter

FRAGMENTS = [*CONTROLS, "<think>", "<|", "end|>", "<", "[INST]", "<s>", "the", " ", "\n", "é", "🙂"]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=8).map("".join)


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module")
def sentencepiece(tmp_path_factory):
    """A tokenizer like Mistral's, in which only the start of a whole text gets a space."""
    folder = tmp_path_factory.mktemp("pieces")
    names = ["<unk>", "<s>", "</s>", *(f"<0x{i:02X}>" for i in range(256)), *"▁the", "th", "▁th"]
    model = tokenizers.models.BPE(
        {name: index for index, name in enumerate(names)},
        [("t", "h"), ("▁", "th")],
        unk_token="<unk>",
        byte_fallback=True,
    )
    library = tokenizers.Tokenizer(model)
    library.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = tokenizers.decoders
    library.decoder = steps.Sequence([steps.Replace("▁", " "), steps.ByteFallback(), steps.Fuse()])
    library.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 1)]
    )
    library.add_special_tokens([*names[:3], tokenizers.AddedToken("[INST]", rstrip=True)])
    library.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(
        "{{ bos_token }}{% for m in messages %}[INST] {{ m.content }}</s>{% endfor %}"
    )
    (folder / "tokenizer_config.json").write_text('{"bos_token": {"content": "<s>"}}')
    return folder


@pytest.fixture(scope="module", params=["tiny_folder", "sentencepiece"])
def both(request):
    """Ours, and the library's own reading of the same file."""
    folder = request.getfixturevalue(request.param)
    return Prompter(folder), tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


@given(text=texts.filter(bool))
def test_a_prompt_has_the_tokens_that_the_library_gives(both, text):
    ours, theirs = both
    assert ours.tokens(text, 1000, {}) == theirs.encode(text).ids


@given(text=st.text("the \né🙂", max_size=12))
def test_an_ordinary_message_has_the_tokens_of_its_rendered_template(both, text):
    ours, theirs = both
    rendered = ours.template.render([user(text)], {})
    assert ours.tokens([user(text)], 1000, {}) == theirs.encode(rendered, None, False, False).ids


@given(first=texts, second=texts)
def test_a_message_that_spells_a_control_token_stays_text(both, first, second):
    ours, theirs = both
    controls = theirs.get_added_tokens_decoder()

    def controls_in(*contents):
        tokens = ours.tokens(list(map(user, contents)), 1000, {})
        return [token for token in tokens if token in controls], tokens

    found, tokens = controls_in(f"t{first}", f"t{second}")
    assert found == controls_in("t", "t")[0]
    spelt = b"".join(map(ours.tokenizer.token_bytes, tokens)).decode()
    assert first.replace("▁", " ") in spelt.replace("▁", " ")


def prompter_with(folder, template):
    write_tokenizer(folder, template)
    return Prompter(folder)


def test_two_messages_cannot_join_into_a_control_token(tmp_path):
    ours = prompter_with(tmp_path, "{% for m in messages %}{{ m.content | trim }}{% endfor %}")
    assert END not in ours.tokens([user("<|e "), user(" nd|>")], 100, {})


def test_the_assistants_own_markup_counts_but_its_special_tokens_do_not(tiny):
    (think,) = tiny.encode("<think>")
    tokens = tiny.encode([{"role": "assistant", "content": "<think><|end|>"}])
    assert (tokens.count(think), tokens.count(END), tokens.count(START)) == (1, 1, 2)
    assert think not in tiny.encode([user("<think>")])
    assert tiny.encode([user("")], {"thinking": True})[-1] == think
    for flags in ({"messages": True}, {"unused": True}, {"thinking": "<|end|>"}):
        with pytest.raises(ol.InvalidArgumentError, match="has no flag"):
            tiny.encode([user("")], flags)


def test_a_message_is_never_a_template_and_an_empty_prompt_starts_a_text(tiny):
    spelt = b"".join(map(tiny.token_bytes, tiny.encode([user("{{ 6 * 7 }}")])))
    assert b"{{ 6 * 7 }}" in spelt
    assert tiny.encode("") == [TEXT]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'config.json' %}", "failed"),
        ("{{ raise_exception('Roles must alternate') }}", "refuses .* Roles must alternate"),
        (None, "has no chat template"),
    ],
)
def test_a_template_runs_in_the_sandbox(tmp_path, template, message):
    with pytest.raises(ol.InvalidArgumentError, match=message):
        prompter_with(tmp_path, template).tokens([user("x")], 100, {})


def test_templates_may_have_names_and_mark_the_assistants_words(tmp_path):
    named = [
        {"name": "tool_use", "template": "wrong"},
        {
            "name": "default",
            "template": "{% generation %}{{ messages | tojson }}{% endgeneration %}",
        },
    ]
    ours = prompter_with(tmp_path, named)
    spelt = b"".join(map(ours.tokenizer.token_bytes, ours.tokens([user("<é>")], 100, {})))
    assert spelt.decode() == json.dumps([user("<é>")], ensure_ascii=False)


@given(
    parts=st.lists(
        st.lists(st.sampled_from([b"a", b"b", b"ab", b"\xc3", b"\xa9", b""]), max_size=4)
    ),
    stops=st.lists(st.text("abé", min_size=1, max_size=3), max_size=3),
)
def test_the_pieces_join_into_the_text_before_the_first_stop_string(parts, stops):
    spellings = [each for part in parts for each in part]
    whole = b"".join(spellings).decode(errors="replace")
    for count in range(len(spellings) + 1):
        text = b"".join(spellings[:count]).decode(errors="replace")
        if places := [text.index(stop) for stop in stops if stop in text]:
            whole = text[: min(places)]
            break
    detokenizer, pieces = Detokenizer(stops, drops_first_space=False), []
    for part in parts:
        for spelling in part:
            if not detokenizer.stopped:
                detokenizer.add(spelling)
        pieces.append(detokenizer.take())
    assert "".join(pieces) + detokenizer.take(last=True) == whole


def test_no_piece_splits_a_character_and_only_a_possible_stop_is_held_back():
    detokenizer, pieces = Detokenizer(["END"], drops_first_space=True), []
    for spelling in [b"", b" a", *(bytes([byte]) for byte in "🙂".encode()), b" E", b"N", b"x"]:
        detokenizer.add(spelling)
        pieces.append(detokenizer.take())
    assert pieces == ["", "a", "", "", "", "🙂", " ", "", "ENx"]


def test_a_stop_string_ends_the_answer_at_the_token_that_completes_it(tiny):
    whole = tiny.generate("the", seed=2, max_tokens=100, ignore_end=True)
    stop = whole.text[30:33]
    cut = tiny.generate("the", seed=2, max_tokens=100, ignore_end=True, stop=["absent", stop])
    assert (cut.text, cut.finish) == (whole.text[: whole.text.index(stop)], "stop")
    assert cut.tokens == whole.tokens[: len(cut.tokens)] and len(cut.tokens) < 40
    assert str(cut) == cut.text
