"""Run `train.py` under torchrun on the tests' Slurm. Each node is a UTS namespace with its own host name."""

import shlex
from pathlib import Path

from tests.support.needs import until

PYTORCH = Path(__file__).parents[2] / ".tools/pytorch/bin"
RANKS_PER_NODE = 2
IN_ITS_NETWORK = 'ip netns exec "$SLURMD_NODENAME"'
_TRAIN = Path(__file__).with_name("train.py")
_NAME_THE_NODE = 'echo "$SLURMD_NODENAME" >/proc/sys/kernel/hostname'


def submit(slurm, folder, nodes, arguments, labelled=True, options=(), cabled=False):
    """With `cabled`, each node also has the network namespace that `broken_link` has made for it."""
    folder.mkdir(parents=True, exist_ok=True)
    torchrun = (
        f"{PYTORCH}/torchrun --nnodes {nodes} --nproc-per-node {RANKS_PER_NODE} --node-rank $SLURM_NODEID "
        f"--master-addr {'10.9.0.1' if cabled else '127.0.0.1'} --master-port $((20000 + SLURM_JOB_ID)) --shutdown-timeout 5 {_TRAIN}"
    )
    on_each_node = shlex.quote(
        f"{_NAME_THE_NODE} && exec {IN_ITS_NETWORK * cabled} {torchrun} {shlex.join(map(str, arguments))}"
    )
    script = (
        f"export GLOO_SOCKET_IFNAME={'rail' if cabled else 'lo'} TORCH_FR_BUFFER_SIZE=2000 OMP_NUM_THREADS=1; ulimit -c 0; "
        f"srun {'--label' * labelled} --wait=3 unshare --uts sh -c {on_each_node}"
    )
    asked = (f"-N{nodes}", f"--gres=gpu:{RANKS_PER_NODE}", f"--chdir={folder}", *options)
    return slurm("sbatch", "--parsable", *asked, "--wrap", script)


def wait_for_its_end(slurm, job):
    return until(lambda: (state := slurm.job(job, "State")) in ("COMPLETED", "FAILED") and state, 600)
