"""Filling a PyTorch model from safetensors files, as `ol.supervise(model, weights=PATH)` does."""

import copy
import json
import shutil

import pytest
import timm
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from support import kill_worker, output_of, start_script
from torch import nn

import outlive as ol
from outlive._torch.remote.weights import plan

SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
IDS = torch.tensor([[1, 7, 49, 3, 22]], device="cpu")
ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def llama(kind=hf.LlamaForCausalLM, **changes):
    options = SIZES | {"tie_word_embeddings": True, "rope_parameters": dict(ROPE)} | changes
    return kind(hf.LlamaConfig(**options))


def bert(kind=hf.BertModel):
    return kind(hf.BertConfig(**SIZES))


def mixtral():
    """Its files have a matrix for each expert, which transformers stacks."""
    return hf.MixtralForCausalLM(
        hf.MixtralConfig(**SIZES, num_key_value_heads=2, num_local_experts=11)
    )


def layers(width=4, bias=True):
    return nn.Sequential(nn.Linear(3, width, bias), nn.BatchNorm1d(width), nn.Linear(width, 2))


def seeded(make, *arguments, **options):
    """No two of its parameters are alike, as those of its norms otherwise are."""
    torch.manual_seed(0)
    model = make(*arguments, **options).eval()
    for each in model.parameters():
        each.data += 0.1 * torch.randn_like(each)
    return model


def on_meta(make, *arguments, **options):
    with torch.device("meta"):
        return make(*arguments, **options).eval()


def tensors_of(model):
    named = model.named_parameters, model.named_buffers
    return {name: x for each in named for name, x in each(remove_duplicate=False)}


def filled(model, path):
    """The values that the model's tensors get, by name. It also checks what every plan promises."""
    before, generator = tensors_of(model), torch.get_rng_state()
    were_on_meta = [x.is_meta for x in before.values()]
    pairs = plan(model, path)
    values = {tensor: load() for tensor, load in pairs}
    assert len(values) == len(pairs) and set(values) <= set(before.values())
    for tensor, value in values.items():
        assert (value.device.type, value.dtype, value.shape) == ("cpu", tensor.dtype, tensor.shape)
        assert value.is_contiguous() and value.untyped_storage().nbytes() == value.nbytes
    assert list(map(id, tensors_of(model).values())) == list(map(id, before.values()))
    assert [x.is_meta for x in before.values()] == were_on_meta
    assert torch.equal(torch.get_rng_state(), generator)
    return {name: values.get(tensor, tensor) for name, tensor in before.items()}


def assert_holds(values, model):
    torch.testing.assert_close(values, tensors_of(model), rtol=0, atol=0)


@pytest.fixture
def save(tmp_path):
    def save_tensors(tensors, name="model.safetensors"):
        state = tensors.state_dict() if isinstance(tensors, nn.Module) else tensors
        save_file({key: x.clone() for key, x in state.items()}, tmp_path / name)
        return tmp_path / name

    return save_tensors


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a llama")
    seeded(llama).save_pretrained(folder, max_shard_size="8KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    return folder


@pytest.mark.parametrize("name", ["", "model.safetensors.index.json"])
def test_a_sharded_llama_gets_its_weights_and_its_frequencies_and_stays_tied(sharded, name):
    values = filled(on_meta(llama), str(sharded / name))
    assert_holds(values, seeded(llama))
    assert values["lm_head.weight"] is values["model.embed_tokens.weight"]


def test_the_files_may_be_links_as_in_the_hubs_cache(sharded, tmp_path):
    for each in sharded.iterdir():
        (tmp_path / each.name).symlink_to(each)
    assert_holds(filled(on_meta(llama), tmp_path), seeded(llama))


@pytest.mark.parametrize("dropped", ["lm_head.weight", "model.embed_tokens.weight", None])
@pytest.mark.parametrize("still_tied", [True, False])
def test_a_tied_weight_is_found_under_either_name(save, dropped, still_tied):
    original, model = seeded(llama), on_meta(llama)
    if not still_tied:
        model.lm_head.weight = copy.deepcopy(model.lm_head.weight)
    path = save({name: x for name, x in original.state_dict().items() if name != dropped})
    assert_holds(filled(model, path), original)


def test_weights_that_differ_are_not_tied(save):
    with pytest.raises(ol.InvalidDataError, match="'lm_head.weight' differ, but the model ties"):
        plan(on_meta(llama), save(seeded(llama, tie_word_embeddings=False)))


def test_floats_take_the_models_dtype(sharded, save):
    narrow = seeded(llama).bfloat16()
    assert_holds(filled(on_meta(llama).bfloat16(), sharded), narrow)
    narrow = seeded(layers).half()
    assert_holds(filled(on_meta(layers), save(narrow)), narrow.float())


def holding(**buffers):
    module = nn.Module()
    for name, x in buffers.items():
        module.register_buffer(name, x)
    return module


def test_every_dtype_is_read_and_so_are_scalars_and_empty_tensors(save):
    names = "float64 float16 bfloat16 complex64 int8 uint8 int32 uint32 int64 uint64 bool"
    buffers = {f"in_{name}": torch.arange(6).to(getattr(torch, name)) for name in names.split()}
    buffers |= {"eight": torch.arange(6).to(torch.float8_e4m3fn), "scalar": torch.tensor(2.5)}
    original = holding(**buffers, empty=torch.zeros(0, 3))
    assert_holds(filled(copy.deepcopy(original).to("meta"), save(original)), original)


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [("int8", "float32"), ("float32", "int64"), ("int64", "int32"), ("int8", "uint32")],
)
def test_a_dtype_that_would_change_the_values_is_refused(save, stored, wanted):
    path = save({"x": torch.ones(2, dtype=getattr(torch, stored))})
    with pytest.raises(ol.InvalidDataError, match=f"'x' is torch.{stored}.*torch.{wanted}"):
        plan(holding(x=torch.zeros(2, dtype=getattr(torch, wanted))), path)


def test_a_base_model_is_filled_from_a_model_with_a_head_and_old_names(save):
    original = seeded(bert, hf.BertForPreTraining)
    state = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x
        for name, x in original.state_dict().items()
    }
    state["bert.embeddings.position_ids"] = torch.zeros(1, 9, dtype=torch.int64)
    assert_holds(filled(on_meta(bert), save(state)), original.bert)


def test_a_model_with_a_tied_head_is_filled_from_its_base_model(save):
    original = seeded(llama)
    assert_holds(filled(on_meta(llama), save(original.model)), original)


def test_experts_are_stacked_as_transformers_stacks_them(tmp_path):
    original = seeded(mixtral)
    original.save_pretrained(tmp_path)
    assert_holds(filled(on_meta(mixtral), tmp_path), original)

    state = load_file(tmp_path / "model.safetensors")
    del state["model.layers.1.block_sparse_moe.experts.10.w3.weight"]
    save_file(state, tmp_path / "fewer.safetensors")
    with pytest.raises(ol.InvalidDataError, match="do not make 'model.layers.1.mlp.experts"):
        plan(on_meta(mixtral), tmp_path / "fewer.safetensors")


def test_timms_buffers_are_computed(save):
    def swin():
        sizes = {"img_size": 16, "window_size": 2, "embed_dim": 8, "num_classes": 3}
        return timm.models.SwinTransformer(**sizes, depths=[2], num_heads=[2])

    original = seeded(swin)
    assert len(original.state_dict()) < len(tensors_of(original))
    assert_holds(filled(on_meta(swin), save(original)), original)


class Table(nn.Linear):
    """It has a buffer that is never saved, and may have a way to compute that again."""

    def __init__(self, compute=None):
        super().__init__(3, 3)
        self.register_buffer("table", torch.arange(3.0), persistent=False)
        self.compute = compute

    def init_non_persistent_buffers(self):
        if self.compute:
            self.compute(self)


@pytest.mark.parametrize(
    "compute",
    [
        None,
        lambda module: module.table[:2].zero_(),
        lambda module: module.table.normal_(),
        lambda module: module.table.copy_(module.bias),
        lambda module: module.weight.normal_(),
    ],
)
def test_a_buffer_that_cannot_be_computed_is_refused(save, compute):
    with pytest.raises(ol.InvalidArgumentError, match="'0.table' is on meta.*only its parameters"):
        plan(nn.Sequential(on_meta(Table, compute)), save(nn.Sequential(Table())))


def test_a_plain_attribute_on_meta_is_refused(save):
    model = on_meta(layers)
    model[2].scale = torch.ones(2, device="meta")
    with pytest.raises(ol.InvalidArgumentError, match="'2.scale' is on meta"):
        plan(model, save(layers()))


def test_with_only_the_parameters_on_meta_the_buffers_are_kept(save):
    original, model = seeded(Table), on_meta(Table)
    model.table = torch.arange(3.0)
    values = filled(model, save(original))
    assert_holds(values, original)
    assert values["table"] is model.table


def test_a_parameter_that_was_given_values_may_be_missing_from_the_file(save):
    original, model = seeded(layers), on_meta(layers)
    model[2] = original[2]
    assert_holds(filled(model, save(original[:2])), original)


def test_the_files_values_replace_those_that_a_model_has(sharded):
    model = llama()
    untouched = copy.deepcopy(model)
    assert_holds(filled(model, sharded), seeded(llama))
    assert_holds(tensors_of(model), untouched)


def test_an_old_file_may_lack_the_count_of_batches(save):
    original = seeded(layers)
    path = save({name: x for name, x in original.state_dict().items() if "batches" not in name})
    assert_holds(filled(on_meta(layers), path), original)


def test_the_names_that_torch_compile_adds_do_not_matter(sharded, save):
    compiled = torch.compile(on_meta(llama), backend="eager")
    assert_holds(filled(compiled, sharded), torch.compile(seeded(llama), backend="eager"))
    original = seeded(layers)
    assert_holds(filled(on_meta(layers), save(torch.compile(original, backend="eager"))), original)


@pytest.mark.parametrize("make", [layers, lambda: on_meta(layers)])
def test_missing_names_are_listed_beside_the_unused_ones(save, make):
    path = save({f"module.{name}": x for name, x in layers().state_dict().items()})
    with pytest.raises(
        ol.InvalidDataError, match=r"lacks 8 .*'0.weight'.* and 3 more\. It has 9 .*'module.0.bias'"
    ):
        plan(make(), path)


def test_a_wrong_shape_is_refused(save):
    with pytest.raises(ol.InvalidDataError, match=r"'0.weight' has the shape \[5, 3\].* \[4, 3\]"):
        plan(on_meta(layers), save(layers(width=5)))


def test_a_part_of_a_layer_is_never_dropped(save, sharded):
    with pytest.raises(ol.InvalidDataError, match="no place for '0.bias'"):
        plan(on_meta(layers, bias=False), save(layers()))
    with pytest.raises(ol.InvalidDataError, match="no place for '0.weight_scale'"):
        plan(on_meta(layers), save(layers().state_dict() | {"0.weight_scale": torch.ones(1)}))
    for kind in (hf.LlamaForCausalLM, hf.LlamaModel):
        with pytest.raises(ol.InvalidDataError, match="no place for 'model.layers.1."):
            plan(on_meta(llama, kind, num_hidden_layers=1), sharded)


def cut_short(shard):
    shard.write_bytes(shard.read_bytes()[:-1])


def make_lfs_pointer(shard):
    shard.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")


def move_out_of_folder(shard):
    shard.rename(shard.parents[1] / shard.name)
    index = shard.with_name("model.safetensors.index.json")
    index.write_text(index.read_text().replace(shard.name, f"../{shard.name}"))


def lose_index(shard):
    shard.with_name("model.safetensors.index.json").unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "cut short"),
        (make_lfs_pointer, "git lfs pull"),
        (lambda shard: shard.unlink(), "it needs the shard"),
        (move_out_of_folder, "within the index's folder"),
        (lose_index, "name one of them, or the index"),
    ],
)
def test_damage_to_the_last_shard_shows_before_anything_is_read(sharded, tmp_path, damage, message):
    folder = shutil.copytree(sharded, tmp_path / "copy")
    damage(max(folder.glob("*.safetensors")))
    with pytest.raises(ol.InvalidDataError, match=message):
        plan(on_meta(llama), folder)


def test_a_folder_is_searched_for_its_weights(tmp_path, save):
    original = seeded(layers)
    with pytest.raises(ol.UnavailableError, match="absent"):
        plan(original, tmp_path / "absent")
    with pytest.raises(ol.InvalidDataError, match="holds no safetensors file"):
        plan(original, tmp_path)
    torch.save(original.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ol.InvalidDataError, match="pytorch_model.bin.*safetensors.torch.save_file"):
        plan(original, tmp_path)
    (tmp_path / "._unet.safetensors").write_bytes(b"\0\5\26\7")
    save(original, "unet.safetensors")
    assert_holds(filled(on_meta(layers), tmp_path), original)


def test_a_checkpoint_of_our_own_is_held_against_its_checksums(tmp_path):
    original, path = seeded(nn.Linear, 3, 2), tmp_path / "saved"
    state = {name: x.numpy() for name, x in original.state_dict().items()}
    ol.nn.save_checkpoint(path, state | {"optimizer.step": 7})
    assert_holds(filled(on_meta(nn.Linear, 3, 2), path), original)
    path.write_bytes(path.read_bytes().replace(state["bias"].tobytes(), bytes(8)))
    with pytest.raises(ol.InvalidDataError, match="bias.* does not match its checksum"):
        filled(on_meta(nn.Linear, 3, 2), path)


def test_a_file_that_is_replaced_meanwhile_does_not_mix_in(save):
    original = seeded(nn.Linear, 3, 2)
    path = save(original)
    pairs = plan(on_meta(nn.Linear, 3, 2), path)
    save(nn.Linear(3, 2), "newer").replace(path)
    assert all(map(torch.equal, (load() for _, load in pairs), original.parameters()))


def test_the_host_holds_one_tensor_at_a_time_even_of_a_file_larger_than_its_memory(tmp_path):
    count, size, unused = 32, 8 << 20, 1 << 42
    ends = {f"x{i}": (i * size, (i + 1) * size) for i in range(count)}
    ends["unused"] = count * size, count * size + unused
    header = json.dumps(
        {
            name: {"dtype": "F32", "shape": [(end - begin) // 4], "data_offsets": [begin, end]}
            for name, (begin, end) in ends.items()
        }
    ).encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + ends["unused"][1])  # A hole, which takes no room on the disk.
    script = f"""
    import re, torch
    from outlive._torch.remote.weights import plan
    def peak():
        return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
    empty = {{f"x{{i}}": torch.empty({size // 4}, device="meta") for i in range({count})}}
    before = peak()
    print(sum(load().nbytes for _, load in plan(torch.nn.ParameterDict(empty), sys.argv[1])))
    print(peak() - before)
    """
    read, growth = map(int, output_of(start_script(script, tmp_path)).split())
    assert read == count * size and growth < 2 * size


@pytest.mark.parametrize("make", [llama, bert])
def test_a_supervised_model_has_the_bits_of_one_that_transformers_loads(backend, tmp_path, make):
    seeded(make).save_pretrained(tmp_path, max_shard_size="8KB")
    model = on_meta(make)
    with torch.no_grad():
        expected = type(model).from_pretrained(tmp_path).to(backend)(IDS.to(backend))[0].cpu()
    with ol.supervise(model, backend, weights=tmp_path, spares=0) as safe:
        assert torch.equal(safe(IDS)[0], expected)
        kill_worker(safe.device)
        assert torch.equal(safe(IDS)[0], expected)
    assert all(x.is_meta for x in tensors_of(model).values())
