"""Random differentiable programs in float64, whose gradients are held to finite differences."""
