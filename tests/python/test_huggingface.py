"""Small models of Hugging Face's classes on tlc's kernels, against the same in float32 on PyTorch's."""

import copy

import pytest

import tlc

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
huggingface = pytest.importorskip("tlc.torch.huggingface")

SIZES = {
    "vocab_size": 100,
    "hidden_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.1,
}
LLAMA = {**SIZES, "intermediate_size": 128, "num_key_value_heads": 1}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**LLAMA),
    "gpt2": lambda: transformers.GPT2Config(**SIZES, bos_token_id=1, eos_token_id=2),
    "gemma2": lambda: transformers.Gemma2Config(
        **LLAMA, head_dim=32, sliding_window=5, attn_logit_softcapping=1.0
    ),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], autouse=True)
def device(request):
    torch.manual_seed(0)
    with torch.device(request.param):
        yield


def models(name):
    """The first is the oracle."""
    model = (
        transformers.AutoModelForCausalLM.from_config(CONFIGS[name](), attn_implementation="eager")
        .eval()
        .half()
    )
    return copy.deepcopy(model).float(), model


def padded_batch():
    return torch.randint(3, 100, (2, 12)), (torch.arange(12) >= torch.tensor([[0], [5]])).long()


def assert_near(got, want):
    assert (got.float() - want).norm() < 5e-3 * want.norm()


@pytest.mark.parametrize("name", CONFIGS)
@torch.no_grad()
def test_a_padded_batch_with_a_cache(name):
    (oracle, model), (tokens, mask) = models(name), padded_batch()
    huggingface.swap(model)
    steps, cache = [], None
    with tlc.record_launches() as programs:
        for begin, end in (0, 8), (8, 11), (11, 12):
            output = model(
                tokens[:, begin:end], attention_mask=mask[:, :end], past_key_values=cache, use_cache=True
            )
            steps, cache = [*steps, output.logits], output.past_key_values
    assert_near(torch.cat(steps, 1)[mask.bool()], oracle(tokens, attention_mask=mask).logits[mask.bool()])
    layers = [
        layer
        for layer in oracle.modules()
        if type(layer).__name__.endswith(("Linear", "Conv1D", "Norm", "Attention"))
    ]
    assert len(programs) >= 3 * len(layers)


def test_a_training_step():
    (oracle, model), (tokens, mask) = models("llama"), padded_batch()
    labels = tokens.masked_fill(torch.arange(12) < 6, -100)
    losses = [
        one(tokens, attention_mask=mask, labels=labels).loss for one in (huggingface.swap(model), oracle)
    ]
    sum(losses).backward()
    assert_near(*losses)
    for name, parameter in oracle.named_parameters():
        assert_near(model.get_parameter(name).grad, parameter.grad)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
@torch.no_grad()
@pytest.mark.parametrize(("dtype", "error"), [("uint4", 0.12), ("mxfp8", 0.04)])
def test_quantized_layers_of_any_width(name, dtype, error):
    (oracle, model), (tokens, _) = models(name), padded_batch()
    packed = {
        name: layer
        for name, layer in huggingface.swap(model, dtype).named_modules()
        if isinstance(layer, tlc.torch.QuantizedLinear)
    }
    assert len(packed) == (7 if name == "llama" else 4)
    for path, layer in packed.items():
        weight, decoded = oracle.get_submodule(path).weight, layer(torch.eye(layer.in_features).half())
        decoded = decoded if name == "gpt2" else decoded.T  # The biases start as zeros.
        assert (decoded - weight).norm() < error * weight.norm()
        weight.copy_(decoded)
    assert_near(model(tokens).logits, oracle(tokens).logits)


@torch.no_grad()
def test_swapped_layers_keep_their_hooks_and_kinds():
    (oracle, model), (tokens, _), seen = models("gpt2"), padded_batch(), []
    model.lm_head.register_forward_hook(lambda layer, inputs, output: seen.append(output))
    assert type(huggingface.swap(model, linear=False).lm_head) is torch.nn.Linear
    huggingface.swap(model)
    assert all(map(isinstance, model.modules(), map(type, oracle.modules())))
    assert_near(model(tokens).logits, oracle(tokens).logits)
    assert len(seen) == 1
    assert isinstance(huggingface.swap(model, "uint4").transformer.h[0].mlp.c_fc, tlc.torch.QuantizedLinear)


def test_a_model_in_float32_is_told_the_remedy():
    with pytest.raises(tlc.Error, match="load the model in bfloat16 or float16, or use autocast"):
        huggingface.swap(models("llama")[0])(padded_batch()[0])


def test_generating_with_a_static_cache():
    """On a GPU, `generate` compiles the model and replays CUDA graphs."""
    (oracle, model), (tokens, mask) = models("llama"), padded_batch()
    options = {"max_new_tokens": 4, "return_dict_in_generate": True, "output_logits": True, "pad_token_id": 0}
    got = huggingface.swap(model).generate(
        tokens, attention_mask=mask, cache_implementation="static", **options
    )
    whole = torch.nn.functional.pad(mask, (0, 4), value=1)
    want = oracle(got.sequences, attention_mask=whole, position_ids=(whole.cumsum(1) - 1).clamp(min=0)).logits
    assert_near(torch.stack(got.logits, 1), want[:, 11:-1].detach())


def words_of(codes, order):
    """Eight codes along the last dimension make a word."""
    nibbles = codes.unflatten(-1, (-1, 8))[..., order]
    return (nibbles << torch.arange(0, 32, 4)).sum(-1).int()


@pytest.mark.parametrize("method", ["gptq", "awq"])
@torch.no_grad()
def test_a_checkpoint(method):
    (oracle, _), (_, model), (tokens, _) = models("llama"), models("llama"), padded_batch()
    checkpoint = {name: tensor.half() for name, tensor in oracle.state_dict().items()}
    for name in [name.removesuffix(".weight") for name in checkpoint if "_proj" in name]:
        outputs, inputs = checkpoint.pop(f"{name}.weight").shape
        codes, zeros = torch.randint(16, (inputs, outputs)), torch.randint(7, 10, (inputs // 32, outputs))
        scales = (0.01 + 0.02 * torch.rand(zeros.shape)).half()
        weight = (codes - zeros.repeat_interleave(32, 0)) * scales.float().repeat_interleave(32, 0)
        oracle.get_submodule(name).weight.copy_(weight.T)
        plain, mixed = list(range(8)), [0, 2, 4, 6, 1, 3, 5, 7]
        gptq, awq = (
            (words_of(codes.T, plain).T, words_of(zeros - 1, plain)),
            (words_of(codes, mixed), words_of(zeros, mixed)),
        )
        qweight, qzeros = gptq if method == "gptq" else awq
        checkpoint |= {f"{name}.qweight": qweight, f"{name}.qzeros": qzeros, f"{name}.scales": scales}

    config = {"quant_method": method, "bits": 4, "group_size": 32}
    with pytest.raises(tlc.Error, match="the checkpoint has no tensor 'lm_head.weight'"):
        huggingface.swap(
            model,
            checkpoint={name: x for name, x in checkpoint.items() if "lm_head" not in name},
            config=config,
        )
    assert_near(
        huggingface.swap(model, checkpoint=checkpoint, config=config)(tokens).logits, oracle(tokens).logits
    )
