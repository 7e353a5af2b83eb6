"""The functions of `tlc.ops` as custom ops."""

from tlc.torch._attention import attention as attention
from tlc.torch._attention import varlen_attention as varlen_attention
from tlc.torch._convolution import conv as conv
from tlc.torch._elementwise import rotary as rotary
from tlc.torch._elementwise import swiglu as swiglu
from tlc.torch._losses import cross_entropy as cross_entropy
from tlc.torch._losses import linear_cross_entropy as linear_cross_entropy
from tlc.torch._matmul import matmul as matmul
from tlc.torch._rows import add_layer_norm as add_layer_norm
from tlc.torch._rows import add_rms_norm as add_rms_norm
from tlc.torch._rows import layer_norm as layer_norm
from tlc.torch._rows import rms_norm as rms_norm
from tlc.torch._rows import softmax as softmax
