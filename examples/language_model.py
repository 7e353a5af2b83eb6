"""Runs a Hugging Face model on tlc's kernels: on a GPU if there is one, and otherwise on the simulator.

python examples/language_model.py [MODEL]
"""

import collections
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tlc
from tlc.torch.huggingface import swap

NAME = sys.argv[1] if len(sys.argv) > 1 else "distilbert/distilgpt2"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PROMPTS = ["The quick brown fox jumps over the lazy dog, and then it runs into the", "Thank you very"]

tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
batch = tokenizer(PROMPTS, padding=True, return_tensors="pt").to(DEVICE)
positions = (batch.attention_mask.cumsum(1) - 1).clamp(min=0)
labels = batch.input_ids.masked_fill(positions == 0, -100)


def load():
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float16).to(DEVICE)


@torch.no_grad()
def report(title, model):
    with tlc.record_launches() as programs:
        output = model(**batch, position_ids=positions, labels=labels)
    tokens = tokenizer.batch_decode(output.logits[:, -1:].argmax(-1))
    launches = collections.Counter(program.signature.name for program in programs)
    print(f"{title}: next tokens {tokens}, perplexity {output.loss.exp():.2f}, launches {dict(launches)}")
    return tokens


assert report("PyTorch", load()) == report("tlc", swap(load()))
report("tlc, 4 bits", swap(load(), "uint4"))
