"""The output of nccl-tests."""


def benchmark(host, bandwidth, wrong="0 OK"):
    return (
        f"# nThread 1 nGpus 8 minBytes 8 maxBytes 1024\n#  Rank  0 Group  0 Pid 1 on {host} device  0 [0x1b] NVIDIA H100\n"
        f"  1024  256  float  sum  -1  6497.7  {bandwidth / 1.75:.2f}  {bandwidth:.2f}  0  6500.2  1.00  1.75  0\n"
        f"# Out of bounds values : {wrong}\n# Avg bus bandwidth    : 1.0\n"
    )
