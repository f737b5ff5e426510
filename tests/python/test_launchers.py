"""How processes meet under torchrun, and under whatever else sets its variables.

Everything stays on the loopback interface, where several agents of torchrun stand for several
hosts.
"""

import contextlib
import ipaddress
import os
import socket
import socketserver
import struct
import sys
import threading
from pathlib import Path

import pytest
from support import eventually, output_of, start_script

import outlive as ol

SUM_OF_RANKS = """
    world = ol.World.join(ol.Device("cpu", spares=0))
    process = ol.World.this_process()
    assert process == (world.rank, world.size, int(os.environ["LOCAL_RANK"]))
    assert "torch" not in sys.modules
    os.write(1, b"%d " % world.all_reduce([world.rank + 1]).item())
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def torchrun(port, *options):
    place = ["--master_addr=127.0.0.1", f"--master_port={port}", "--monitor_interval=0.1"]
    return [sys.executable, "-m", "torch.distributed.run", *place, *options, "--no_python"]


def setting(**variables):
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


def on_own_host(port, rank, size=2, **more):
    usual = {"RANK": rank, "WORLD_SIZE": size, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    return setting(**usual | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port} | more)


def outputs_of(processes):
    try:
        return "".join(output_of(each, quiet=False) for each in processes)
    finally:
        for each in processes:
            with each:
                each.terminate()


def test_torchrun_forms_a_world_and_another_after_a_restart(port):
    script = f"""{SUM_OF_RANKS}
    world.gather(0).result()
    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os._exit(1)
    """
    # As under srun, which starts one torchrun on each host.
    launcher = setting(SLURM_STEP_NUM_TASKS=4)
    launcher += torchrun(port, "--nproc_per_node=2", "--max_restarts=1")
    assert outputs_of([start_script(script, launcher=launcher)]) == "3 " * 4


def test_agents_on_several_hosts_meet_through_torchruns_store(port):
    agents = [
        torchrun(port, "--nnodes=2", f"--node_rank={node}", f"--nproc_per_node={node + 1}")
        for node in range(2)
    ]
    assert outputs_of([start_script(SUM_OF_RANKS, launcher=each) for each in agents]) == "6 " * 3


def test_a_world_forms_before_and_after_the_programs_own_process_group(port):
    # A process meets the others only once, so the first World is in a child process.
    script = """
    import subprocess, torch, torch.distributed as dist
    subprocess.run([sys.executable, "-c", sys.argv[1]], check=True)
    dist.init_process_group("gloo")
    world = ol.World.join(ol.Device("cpu", spares=0))
    total = torch.tensor(world.all_reduce([world.rank + 1]).item())
    dist.all_reduce(total)
    dist.destroy_process_group()
    os.write(1, b"%d " % total)
    """
    child = f"import os, sys, outlive as ol\nif True:{SUM_OF_RANKS}"
    ranks = [on_own_host(port, rank, GLOO_SOCKET_IFNAME="lo") for rank in range(2)]
    assert outputs_of([start_script(script, child, launcher=each) for each in ranks]) == "3 6 " * 2


class OlderStore(socketserver.StreamRequestHandler):
    """What Outlive uses of the store before PyTorch 2.2, which had another protocol."""

    def field(self):
        return self.rfile.read(*struct.unpack("Q", self.rfile.read(8)))

    def handle(self):
        values = self.server.values
        while query := self.rfile.read(1):
            if query == b"\6":
                self.wfile.write(struct.pack("Q", len(values)))
                continue
            key = self.field()
            if query == b"\0":
                values[key] = self.field()
            else:
                assert (query, self.field(), self.field()) == (b"\1", b"", b"")
                value = values.setdefault(key, b"")
                self.wfile.write(struct.pack("Q", len(value)) + value)


def test_an_invitation_from_before_a_restart_misleads_nobody():
    key = b"/outlive/invitation/"
    with (
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), OlderStore) as store,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        store.daemon_threads = True
        store.values = {key: (b"127.0.0.1 %d" % silent.getsockname()[1]).ljust(144, b"\0")}
        threading.Thread(target=store.serve_forever, args=[0.05], daemon=True).start()
        port = store.server_address[1]
        second = start_script(SUM_OF_RANKS, launcher=on_own_host(port, 1))
        silent.settimeout(60)
        with silent.accept()[0]:
            first = start_script(SUM_OF_RANKS, launcher=on_own_host(port, 0))
            assert outputs_of([first, second]) == "3 3 "
        store.shutdown()
    assert store.values == {key: b""}


def listening_addresses(process):
    sockets = set()
    for descriptor in Path(f"/proc/{process}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    found = []
    for table in Path(f"/proc/{process}/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                words = bytes.fromhex(row[1].partition(":")[0])
                packed = b"".join(words[at : at + 4][::-1] for at in range(0, len(words), 4))
                found.append(ipaddress.ip_address(packed))
    return found


def test_on_one_host_the_meeting_is_on_loopback_and_leaves_the_masters_port_alone():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ranks = [on_own_host(taken.getsockname()[1], rank, LOCAL_WORLD_SIZE=2) for rank in range(2)]
        first = start_script(SUM_OF_RANKS, launcher=ranks[0])
        eventually(lambda: listening_addresses(first.pid))
        addresses = listening_addresses(first.pid)
        assert outputs_of([first, start_script(SUM_OF_RANKS, launcher=ranks[1])]) == "3 3 "
        assert all(each.is_loopback for each in addresses)
        taken.setblocking(False)
        with pytest.raises(BlockingIOError):
            taken.accept()


def test_on_one_host_nccl_listens_on_loopback(backend, monkeypatch):
    if backend != "cuda":
        pytest.skip("NCCL is for GPUs")
    monkeypatch.delenv("NCCL_SOCKET_IFNAME", raising=False)
    with ol.Device(backend, spares=0) as gpu, ol.World.join(gpu) as world:
        assert world.all_reduce([1.0]).item() == 1
        addresses = listening_addresses(gpu.health().worker_pid)
    assert addresses and all(each.is_loopback for each in addresses)


MASTER = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WORLD_SIZE": "2"}, "RANK is not set"),
        ({"WORLD_SIZE": "2", "RANK": "1"}, "MASTER_ADDR is not set"),
        (
            {"WORLD_SIZE": "2", "RANK": "2", **MASTER},
            'RANK is "2", and must be a number from 0 to 1',
        ),
        ({"WORLD_SIZE": "two", "RANK": "0", **MASTER}, 'WORLD_SIZE is "two"'),
        ({"WORLD_SIZE": "2000", "RANK": "0", **MASTER}, "from 1 to 1024"),
        ({"WORLD_SIZE": "2", "RANK": "0", **MASTER, "MASTER_PORT": "70000"}, "MASTER_PORT"),
    ],
)
def test_one_of_several_processes_is_never_alone_in_silence(monkeypatch, variables, message):
    assert ol.World.this_process() == (0, 1, 0)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ol.UnavailableError, match=message):
        ol.World.this_process()


def test_a_launcher_that_mpi_does_not_know_is_refused():
    launcher = setting(PALS_RANKID=1, OMPI_MCA_ess_singleton_isolated=1, OMPI_MCA_btl="self")
    process = start_script("ol.World.this_process()", launcher=[*launcher, "OMPI_MCA_pml=ob1"])
    assert "PALS_RANKID=1, MPI sees rank 0 of 1" in process.communicate(timeout=120)[1]


def test_each_rank_gets_a_gpu_that_it_sees(backend, port):
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if backend == "cuda" else ""
    script = """
    with ol.World.join() as world:
        print(ol.local_device(), world.device.name, world.all_reduce([1.0]).item())
    """
    more = {"LOCAL_WORLD_SIZE": 2, "CUDA_VISIBLE_DEVICES": visible, "OUTLIVE_RANKS_SHARE_GPU": 1}
    ranks = [on_own_host(port, rank, LOCAL_RANK=rank, **more) for rank in range(2)]
    expected = "cuda:0 cuda:0 2.0\n" if backend == "cuda" else "auto cpu 2.0\n"
    assert outputs_of([start_script(script, launcher=each) for each in ranks]) == 2 * expected
