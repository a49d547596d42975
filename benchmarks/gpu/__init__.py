"""One command that checks and measures the GPU path. It needs no Ray and no network."""
