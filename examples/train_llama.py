"""Trains a small Llama on the bytes of tlc's manual, with PyTorch's kernels and then with tlc's.

python examples/train_llama.py [STEPS]

Without a GPU the simulator runs it, on a far smaller model.
"""

import copy
import sys
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from tlc.torch.huggingface import swap

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
WIDTH, LAYERS, BATCH, LENGTH = (256, 4, 16, 256) if DEVICE == "cuda" else (64, 1, 2, 32)
MOST_APART = 0.02

pages = sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
text = torch.tensor(list(b"".join(page.read_bytes() for page in pages)), device=DEVICE)
torch.manual_seed(0)
starts = torch.randint(len(text) - LENGTH, (STEPS, BATCH, 1))
batches = text[starts + torch.arange(LENGTH)]


def train(model):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=STEPS)
    losses = []
    for tokens in batches:
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses)


config = LlamaConfig(
    vocab_size=256,
    hidden_size=WIDTH,
    intermediate_size=3 * WIDTH,
    num_hidden_layers=LAYERS,
    num_attention_heads=4,
    num_key_value_heads=2,
)
model = LlamaForCausalLM(config).to(DEVICE)
ours, theirs = train(swap(copy.deepcopy(model))), train(model)

print("step  PyTorch      tlc")
for step in [*range(0, STEPS - 1, max(STEPS // 10, 1)), STEPS - 1]:
    print(f"{step:4} {theirs[step]:8.4f} {ours[step]:8.4f}")
apart = (ours / theirs - 1).abs().max()
print(f"at most {apart:.2%} apart")
assert apart < MOST_APART
assert ours[-1] < ours[0]
