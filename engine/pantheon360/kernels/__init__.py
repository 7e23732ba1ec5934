"""The kernel runtime: compiling hot loops, and running them on the CPU or a CUDA GPU."""
