"""A language model of Llama 3 8B's shape, with random weights: quantizing it, and generating with it."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import tlc
from measure import Defines, Measurement, WrongResultError
from packed import GROUP, fields
from timing import Timing

WIDTH, HIDDEN, HEADS, KEY_HEADS, VOCABULARY, LAYERS = 4096, 14336, 32, 8, 128256, 32
KEY_WIDTH = WIDTH // HEADS * KEY_HEADS
LAYER_SHAPES = [*[(WIDTH, WIDTH), (KEY_WIDTH, WIDTH), (HIDDEN, WIDTH)] * 2, (WIDTH, HIDDEN)]


def wall_microseconds(call: Callable[[], object]) -> float:
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6


@dataclass(frozen=True)
class QuantizeWork:
    """All 8 billion weights, quantized and interleaved, against a fixed time."""

    needs_gpu: ClassVar[bool] = True

    budget_us: float

    def measure(self, defines: Defines) -> Measurement:
        import torch

        shapes = LAYER_SHAPES * LAYERS + [(VOCABULARY, WIDTH)] * 2
        matrices = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
        results: list[Any] = []

        def quantize_all() -> None:
            results[:] = [tlc.quantization.quantize(w, "uint4", GROUP).interleave() for w in matrices]

        with tlc.record_launches() as programs:
            first = wall_microseconds(quantize_all)
        for w, ours in zip(matrices[-4:], results[-4:], strict=True):
            hosts = tlc.quantization.quantize(w[-64:].cpu(), "uint4", GROUP).interleave()
            if not (
                ours.codes[-64:].cpu().equal(hosts.codes) and ours.scales[:, -64:].cpu().equal(hosts.scales)
            ):
                raise WrongResultError("the bytes are not the host's")
        count = sum(w.numel() for w in matrices)
        note = f"{count / 1e9:.2f} billion weights; {first / 1e6:.2f} s the first time"
        pairs = [(wall_microseconds(quantize_all), self.budget_us) for _ in range(3)]
        return Measurement(Timing.of(pairs), torch.cuda.get_device_name(), programs, note)


def quantize_layers(ours: Any, peer: Any) -> None:
    """Gives `ours` packed layers, and its copy `peer` the same weights in bfloat16."""
    import torch

    for name, linear in peer.named_modules():
        if isinstance(linear, torch.nn.Linear):
            weights = tlc.quantization.quantize(linear.weight, "uint4", GROUP)
            ours.set_submodule(name, tlc.torch.QuantizedLinear.from_linear(linear))
            linear.weight.data = (fields(weights.codes, 4) - 8) * weights.scales.T.repeat_interleave(GROUP, 1)


@dataclass(frozen=True)
class GenerateWork:
    """Hugging Face's `generate` with no graph and no compiler. The times are those of a token."""

    needs_gpu: ClassVar[bool] = True
    prompt: ClassVar[int] = 32
    tokens: ClassVar[int] = 24
    rounds: ClassVar[int] = 9

    layers: int

    def measure(self, defines: Defines) -> Measurement:
        import torch
        from transformers import AutoModelForCausalLM, LlamaConfig

        config = LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=WIDTH,
            intermediate_size=HIDDEN,
            num_hidden_layers=self.layers,
            num_attention_heads=HEADS,
            num_key_value_heads=KEY_HEADS,
            pad_token_id=0,
        )
        torch.manual_seed(0)
        with torch.device("cuda"):
            peer = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
            prompt = torch.randint(1, VOCABULARY, (1, self.prompt))
        ours = copy.deepcopy(peer)
        quantize_layers(ours.model.layers, peer.model.layers)

        with torch.no_grad(), tlc.record_launches() as programs:
            for ids in prompt, prompt[:, :1]:
                got, want = ours(ids).logits.float(), peer(ids).logits.float()
                if not (got - want).norm() < 0.03 * want.norm():
                    raise WrongResultError(f"the logits differ by {(got - want).norm() / want.norm():.2g}")

        def time_of(model: Any) -> float:
            lengths = {"min_new_tokens": self.tokens, "max_new_tokens": self.tokens}
            return wall_microseconds(lambda: model.generate(prompt, do_sample=False, **lengths)) / self.tokens

        pairs = []
        for index in range(1 + self.rounds):
            times = {model: time_of(model) for model in ((ours, peer) if index % 2 else (peer, ours))}
            pairs.append((times[ours], times[peer]))
        return Measurement(Timing.of(pairs[1:]), torch.cuda.get_device_name(), programs)
