// CUDA's own functions, for a user's C. hipRTC knows them already.
#pragma once
