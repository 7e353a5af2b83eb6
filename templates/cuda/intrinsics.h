// CUDA's own functions, for a user's C. NVRTC knows them all already.
#pragma once
