"""The sizes of public models, from which the `drawn_*` cases draw their shapes."""

import math
import random
from typing import NamedTuple


class Transformer(NamedTuple):
    hidden: int
    feed_forward: int
    heads: int
    key_heads: int
    head: int
    vocabulary: int  # 0 for a model of images.

    @property
    def linear_layers(self) -> list[tuple[int, int]]:
        """The numbers of outputs and of inputs of each linear layer."""
        queries, keys = self.heads * self.head, self.key_heads * self.head
        widened = {
            queries,
            keys,
            queries + 2 * keys,
            self.feed_forward,
            2 * self.feed_forward,
            self.vocabulary,
        } - {0}
        narrowed = {queries, self.feed_forward}
        return sorted(
            {*((size, self.hidden) for size in widened), *((self.hidden, size) for size in narrowed)}
        )


TRANSFORMERS = {
    "GPT-2": Transformer(768, 3072, 12, 12, 64, 50257),
    "BERT-large": Transformer(1024, 4096, 16, 16, 64, 30522),
    "ViT-H": Transformer(1280, 5120, 16, 16, 80, 0),
    "SigLIP-400M": Transformer(1152, 4304, 16, 16, 72, 0),
    "Stable Diffusion 1.5, first level": Transformer(320, 1280, 8, 8, 40, 0),
    "Stable Diffusion 1.5, third level": Transformer(1280, 5120, 8, 8, 160, 0),
    "Llama 3.2 1B": Transformer(2048, 8192, 32, 8, 64, 128256),
    "Llama 2 7B": Transformer(4096, 11008, 32, 32, 128, 32000),
    "Llama 3 8B": Transformer(4096, 14336, 32, 8, 128, 128256),
    "Llama 3 70B": Transformer(8192, 28672, 64, 8, 128, 0),
    "Qwen2.5 1.5B": Transformer(1536, 8960, 12, 2, 128, 151936),
    "Qwen2.5 7B": Transformer(3584, 18944, 28, 4, 128, 152064),
    "Phi-3 mini": Transformer(3072, 8192, 32, 32, 96, 32064),
    "Gemma 2 2B": Transformer(2304, 9216, 8, 4, 256, 256000),
}


def generator(seed: int, case: str) -> random.Random:
    """Each case has its own generator, so that adding one changes no other's shapes."""
    return random.Random(f"{case} {seed}")


def count(draws: random.Random, least: int, most: int) -> int:
    """A log-uniform number: each doubling is as likely as any other."""
    return min(int(math.exp(draws.uniform(math.log(least), math.log(most + 1)))), most)


def transformer(draws: random.Random) -> Transformer:
    return draws.choice(list(TRANSFORMERS.values()))
