"""A language model of Llama 3 8B's shape, with random weights: quantizing, generating and training."""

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


def llama(layers: int) -> Any:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=HIDDEN,
        num_hidden_layers=layers,
        num_attention_heads=HEADS,
        num_key_value_heads=KEY_HEADS,
        max_position_embeddings=8192,
        pad_token_id=0,
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def check_near(what: str, got: Any, want: Any, tolerance: float = 0.03) -> None:
    if not (error := float((got.float() - want.float()).norm() / want.float().norm())) < tolerance:
        raise WrongResultError(f"{what} differ by {error:.2g}")


def in_turn(ours: Callable[[], object], peer: Callable[[], object], rounds: int, units: int = 1) -> Timing:
    """The times for one unit of work, of which a call does `units`. The first round does not count."""
    pairs = []
    for index in range(1 + rounds):
        times = {
            call: wall_microseconds(call) / units for call in ((ours, peer) if index % 2 else (peer, ours))
        }
        pairs.append((times[ours], times[peer]))
    return Timing.of(pairs[1:])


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

        peer = llama(self.layers).eval()
        prompt = torch.randint(1, VOCABULARY, (1, self.prompt), device="cuda")
        ours = copy.deepcopy(peer)
        quantize_layers(ours.model.layers, peer.model.layers)

        with torch.no_grad(), tlc.record_launches() as programs:
            for ids in prompt, prompt[:, :1]:
                check_near("the logits", ours(ids).logits, peer(ids).logits)

        def generating(model: Any) -> Callable[[], object]:
            lengths = {"min_new_tokens": self.tokens, "max_new_tokens": self.tokens}
            return lambda: model.generate(prompt, do_sample=False, **lengths)

        timing = in_turn(generating(ours), generating(peer), self.rounds, self.tokens)
        return Measurement(timing, torch.cuda.get_device_name(), programs)


class Decoder:
    """Generates from a static cache, by replaying a CUDA graph that takes a token and picks the next."""

    def __init__(self, model: Any, prompt: Any, room: int) -> None:
        import torch
        from transformers import StaticCache

        self.cache = StaticCache(model.config, room)
        model(prompt[:, :-1], past_key_values=self.cache)
        self.token = prompt[:, -1:].clone()
        position = torch.full_like(self.token, prompt.shape[1] - 1)
        keys = torch.arange(room, device="cuda").view(1, 1, 1, room)

        def step() -> Any:
            logits = model(self.token, keys <= position, position, self.cache).logits
            self.token.copy_(logits.argmax(-1))
            position.add_(1)
            return logits

        self.first_logits = step()
        self.graph = torch.cuda.CUDAGraph()
        self._step = step  # The graph holds the addresses of its tensors.
        with torch.cuda.graph(self.graph):
            step()

    def generate(self, tokens: int) -> None:
        for _ in range(tokens):
            self.graph.replay()


@dataclass(frozen=True)
class GraphWork:
    """The whole model after `swap`, with no compiler. The times are those of a token."""

    needs_gpu: ClassVar[bool] = True
    prompt: ClassVar[int] = 32
    tokens: ClassVar[int] = 16
    rounds: ClassVar[int] = 9

    layers: int = LAYERS

    def measure(self, defines: Defines) -> Measurement:
        import torch

        from tlc.torch.huggingface import swap

        peer = llama(self.layers).eval()
        prompt = torch.randint(1, VOCABULARY, (1, self.prompt), device="cuda")
        ours = copy.deepcopy(peer)
        quantize_layers(ours.model.layers, peer.model.layers)
        room = self.prompt + (1 + self.rounds) * self.tokens
        with torch.no_grad(), tlc.record_launches() as programs:
            first, second = Decoder(swap(ours), prompt, room), Decoder(peer, prompt, room)
        # Each layer adds its roundings to bfloat16.
        check_near("the logits", first.first_logits, second.first_logits, 0.03 * max(self.layers / 8, 1))
        timing = in_turn(
            lambda: first.generate(self.tokens),
            lambda: second.generate(self.tokens),
            self.rounds,
            self.tokens,
        )
        return Measurement(timing, torch.cuda.get_device_name(), programs)


def compiled_loss(model: Any) -> Callable[[Any], Any]:
    """The layers share one compiled graph, and the head with the loss has another."""
    import torch

    for part in *model.model.layers, model.model.norm:
        part.compile(fullgraph=True, dynamic=False)
    head = torch.compile(
        lambda hidden, labels: model.loss_function(model.lm_head(hidden), labels, VOCABULARY), dynamic=False
    )
    return lambda tokens: head(model.model(tokens, use_cache=False).last_hidden_state, tokens)


@dataclass(frozen=True)
class TrainWork:
    """The forward pass, the backward pass and a step of AdamW, before and after `swap`."""

    needs_gpu: ClassVar[bool] = True
    rounds: ClassVar[int] = 9

    layers: int
    batch: int
    length: int

    def measure(self, defines: Defines) -> Measurement:
        import torch

        from tlc.torch.huggingface import swap

        peer = llama(self.layers)
        ours = swap(
            copy.deepcopy(peer, {id(parameter): parameter for parameter in peer.parameters()}), linear=False
        )
        tokens = torch.randint(1, VOCABULARY, (self.batch, self.length), device="cuda")
        losses = compiled_loss(ours), compiled_loss(peer)
        watched = list(peer.model.layers[0].parameters())
        with tlc.record_launches() as programs:
            for got, want in zip(
                *(torch.autograd.grad(loss(tokens), watched) for loss in losses), strict=True
            ):
                check_near("the first layer's gradients", got, want, 0.06)
        optimizer = torch.optim.AdamW(peer.parameters(), lr=1e-6, fused=True)

        def step(loss: Callable[[Any], Any]) -> None:
            loss(tokens).backward()
            optimizer.step()
            optimizer.zero_grad()

        timing = in_turn(lambda: step(losses[0]), lambda: step(losses[1]), self.rounds)
        return Measurement(timing, torch.cuda.get_device_name(), programs)
