"""Attention and its gradients in NumPy's float64, over [batch, heads, length, dim]."""

import numpy as np


def visible(queries, keys, causal=False, window=(None, None)):
    own = np.arange(queries)[:, None] + (keys - queries if causal == "bottom_right" else 0)
    left, right = window[0], 0 if causal else window[1]
    distance = np.arange(keys) - own
    return (distance >= (-np.inf if left is None else -left)) & (
        distance <= (np.inf if right is None else right)
    )


class Oracle:
    """`score` gives the new scores and their slopes. `seen` and `kept` broadcast to the scores."""

    def __init__(self, q, k, v, scale=None, softcap=None, bias=0, score=None, seen=True, sinks=None, kept=1):
        self.group, self.kept = q.shape[1] // k.shape[1], kept
        self.q = q.astype(np.float64)
        self.k, self.v = (x.astype(np.float64).repeat(self.group, 1) for x in (k, v))
        self.scale = q.shape[-1] ** -0.5 if scale is None else scale
        scores = self.q @ self.k.mT * self.scale
        self.cap_slope = 1 - np.tanh(scores / softcap) ** 2 if softcap else 1
        scores = (softcap * np.tanh(scores / softcap) if softcap else scores) + np.asarray(bias, np.float64)
        scores, self.slope = score(scores) if score else (scores, 1)
        exponentials = np.where(seen, np.exp(scores), 0)
        mass = exponentials.sum(-1) + (0 if sinks is None else np.exp(sinks.astype(np.float64))[:, None])
        self.weights = exponentials / np.where(mass == 0, 1, mass)[..., None]
        self.result = (self.weights * kept) @ self.v
        with np.errstate(divide="ignore"):
            self.lse = np.log(mass)

    def gradients(self, d_result, d_lse=0):
        """Of q, k, v and the unbroadcast bias."""
        d_result = d_result.astype(np.float64)
        means = (d_result * self.result).sum(-1) - d_lse
        d_bias = self.weights * (d_result @ self.v.mT * self.kept - means[..., None]) * self.slope
        d_products = d_bias * self.cap_slope * self.scale
        of_heads = d_products.mT @ self.q, (self.weights * self.kept).mT @ d_result
        dk, dv = (
            x.reshape(x.shape[0], x.shape[1] // self.group, self.group, *x.shape[2:]).sum(2) for x in of_heads
        )
        return d_products @ self.k, dk, dv, d_bias
