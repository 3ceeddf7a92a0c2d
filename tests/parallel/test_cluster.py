"""Fits and toolboxes on a real Dask cluster."""

import os
import pickle
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest
from clusters import LoopbackCluster, wait_until
from searches import X, Y, make_regressor, summarize_fit
from sklearn.base import clone

import gepkit as gep
from gepkit.cluster import connect
from gepkit.parallel import dask_client
from gepkit.parallel.dask_client import DaskWorkers

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

UNLIMITED = 10**12
MANY_ISLANDS = {"n_islands": 12, "max_evaluations": 150_000}  # So every worker gets a task.


@pytest.fixture(scope="module")
def serial_summary():
    return summarize_fit(make_regressor().fit(X, Y))  # This fills the compile cache.


@pytest.fixture(scope="module")
def many_islands_summary():
    return summarize_fit(make_regressor(**MANY_ISLANDS).fit(X, Y))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    environment = {"DASK_DISTRIBUTED__COMM__OFFLOAD": "False"}  # For seeded `gep_islands`.
    with LoopbackCluster(tmp_path_factory.mktemp("cluster"), environment) as cluster:
        cluster.add_worker("first")
        cluster.add_worker("second")
        yield cluster


@pytest.fixture
def client(cluster, serial_summary):
    """The teardown checks that the test has left no task, data or plugin on the cluster."""
    with connect(cluster.address) as client:
        wait_until(lambda: set(get_worker_addresses(client)) == {"first", "second"})
        yield client
        for name in set(cluster.processes) - {"scheduler", "first", "second"}:
            cluster.kill_process(name)
        wait_until(lambda: set(get_worker_addresses(client)) == {"first", "second"})
        wait_until(lambda: not list_gepkit_resources(client), 30)


def get_worker_addresses(client):
    workers = client.scheduler_info()["workers"]
    return {worker["name"]: address for address, worker in workers.items()}


def list_gepkit_resources(client):
    worker_names = client.run(
        lambda dask_worker: [*dask_worker.state.tasks, *dask_worker.data, *dask_worker.plugins]
    )
    scheduler_names = client.run_on_scheduler(
        lambda dask_scheduler: [
            *dask_scheduler.tasks,
            *dask_scheduler.plugins,
            *dask_scheduler.worker_plugins,
        ]
    )
    return [name for name in chain(scheduler_names, *worker_names.values()) if "gepkit" in name]


def count_executed_tasks(client, name):
    address = get_worker_addresses(client)[name]
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count, workers=[address])
    return counts[address]


def start_in_process_cluster(worker_count):
    return distributed.LocalCluster(
        n_workers=worker_count,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def make_epoch_callback(epoch_index, action):
    """Return a callback that calls `action` once, after the epoch with `epoch_index`."""
    epochs = iter(range(UNLIMITED))

    def count_epoch(_):
        if next(epochs) == epoch_index:
            action()

    return count_epoch


def test_cluster_finds_the_same_model_as_threads(client, serial_summary):
    before = [count_executed_tasks(client, name) for name in ("first", "second")]
    assert summarize_fit(make_regressor(client=client).fit(X, Y)) == serial_summary
    assert summarize_fit(make_regressor(n_jobs=2).fit(X, Y)) == serial_summary
    assert count_executed_tasks(client, "first") > before[0]
    assert count_executed_tasks(client, "second") > before[1]


def test_custom_functions_losses_and_classifiers_match_the_serial_fit(client):
    def compute_lorentzian(x):
        return 1 / (1 + x * x)

    custom_regressor = make_regressor(
        functions=["+", "*", compute_lorentzian], loss=lambda y, p: abs(y - p), max_evaluations=9000
    )
    classifier = gep.SymbolicClassifier(max_evaluations=9000, random_state=0, verbose=False)
    for estimator, y in ((custom_regressor, Y), (classifier, Y > 0)):
        expected = summarize_fit(estimator.fit(X, y))
        assert summarize_fit(estimator.set_params(client=client).fit(X, y)) == expected


def test_clone_shares_the_client_and_pickle_omits_it(client):
    fitted = clone(make_regressor(client=client, max_evaluations=2000)).fit(X, Y)
    copy = pickle.loads(pickle.dumps(fitted))
    assert fitted.client is client
    assert copy.client is None
    assert (copy.predict(X) == fitted.predict(X)).all()


def test_concurrent_fits_on_one_cluster_match_serial_fits(client, serial_summary):
    with ThreadPoolExecutor(2) as pool:
        fits = [pool.submit(make_regressor(client=client).fit, X, y) for y in (Y, -Y)]
    assert summarize_fit(fits[0].result()) == serial_summary
    assert summarize_fit(fits[1].result()) == summarize_fit(make_regressor().fit(X, -Y))


def test_killing_a_busy_worker_does_not_change_the_result(cluster, client, many_islands_summary):
    class ExitOnEpochPlugin(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if key.startswith("gepkit-epoch") and finish == "executing":
                os._exit(7)

    async def install_plugin(dask_worker):
        await dask_worker.plugin_add(ExitOnEpochPlugin(), "exit")

    cluster.add_worker("killed")
    address = wait_until(lambda: get_worker_addresses(client).get("killed"))
    client.run(install_plugin, workers=[address])
    estimator = make_regressor(client=client, **MANY_ISLANDS)
    assert summarize_fit(estimator.fit(X, Y)) == many_islands_summary
    assert cluster.processes["killed"].poll() == 7


def test_worker_added_during_a_fit_receives_tasks(cluster, client, many_islands_summary):
    def add_worker():
        cluster.add_worker("late")
        wait_until(lambda: "late" in get_worker_addresses(client))

    estimator = make_regressor(
        client=client, callback=make_epoch_callback(1, add_worker), **MANY_ISLANDS
    )
    assert summarize_fit(estimator.fit(X, Y)) == many_islands_summary
    assert count_executed_tasks(client, "late") > 0


def test_worker_without_gepkit_raises_connection_error_with_its_name(cluster, client):
    cluster.add_worker("missing", gepkit_source="raise ImportError")
    wait_until(lambda: "missing" in get_worker_addresses(client))
    with pytest.raises(
        ConnectionError, match=r"worker missing at tcp.* has no gepkit, but the client"
    ):
        make_regressor(client=client).fit(X, Y)


def test_version_mismatch_on_an_added_worker_raises_connection_error(cluster, client, tmp_path):
    def add_worker():
        cluster.add_worker("outdated", gepkit_source="__version__ = '0.0.1'")
        wait_until(lambda: "outdated" in get_worker_addresses(client))

    path = tmp_path / "model.json"
    with pytest.raises(ConnectionError, match=r"worker outdated at tcp.* has gepkit 0\.0\.1"):
        make_regressor(
            client=client,
            checkpoint=path,
            callback=make_epoch_callback(3, add_worker),
            **MANY_ISLANDS,
        ).fit(X, Y)
    assert gep.Model.load(path).size


def test_scheduler_failure_saves_a_resumable_checkpoint(serial_summary, tmp_path):
    path = tmp_path / "model.json"
    with LoopbackCluster(tmp_path) as cluster, connect(cluster.address) as client:
        cluster.add_worker("only")
        callback = make_epoch_callback(8, lambda: cluster.kill_process("scheduler"))
        estimator = make_regressor(
            client=client, max_evaluations=UNLIMITED, checkpoint=path, callback=callback
        )
        with pytest.raises(ConnectionError, match="Dask scheduler") as caught:
            estimator.fit(X, Y)
        assert client.status == "connecting"  # Dask's reconnection has not yet timed out.
    assert str(path) in str(caught.value)
    saved = gep.Model.load(path)
    resumed = make_regressor(max_evaluations=100, checkpoint=path, warm_start=True).fit(X, Y)
    assert saved.size > 1
    assert resumed.front_[-1].rmse <= 1.001 * saved.rmse


def test_sigint_stops_the_fit_and_releases_its_tasks(client):
    callback = make_epoch_callback(5, lambda: signal.raise_signal(signal.SIGINT))
    fitted = make_regressor(client=client, max_evaluations=UNLIMITED, callback=callback).fit(X, Y)
    assert fitted.stop_reason_ == "interrupted"


@pytest.mark.parametrize("backend", ["cluster", "processes"])
def test_sigint_stops_running_toolbox_epochs(client, toolbox, tmp_path, backend):
    marker_path, main_thread_id = tmp_path / "started", threading.get_ident()

    def evaluate_individual(_):
        marker_path.touch()
        return (1.0,)

    def send_interrupt():
        wait_until(marker_path.exists)
        signal.pthread_kill(main_thread_id, signal.SIGINT)

    toolbox.register("evaluate", evaluate_individual)
    islands = [toolbox.population(5) for _ in range(6)]
    with ProcessPoolExecutor(1) as pool:
        pool.submit(int).result()
        threading.Thread(target=send_interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            workers = client if backend == "cluster" else pool
            gep.gep_islands(islands, toolbox, UNLIMITED, UNLIMITED, workers=workers)
        assert pool.submit(int, "7").result(60) == 7


def test_plugins_are_unregistered_when_the_client_is_killed(cluster, client):
    script = f"""if True:
        import threading
        from gepkit.cluster import connect
        from gepkit.parallel.dask_client import DaskWorkers
        with connect({cluster.address!r}) as client:
            with DaskWorkers(client).open_session(print, None, threading.Event()):
                print(flush=True)
                threading.Event().wait()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert list_gepkit_resources(client)
        finally:
            process.kill()


def test_every_worker_runs_the_warmup_request_first(client, tmp_path):
    def run_epoch(directory, request, _):
        (directory / f"{request} {os.getpid()}").touch()

    with DaskWorkers(client).open_session(run_epoch, tmp_path, threading.Event(), "warmup"):
        assert len(list(tmp_path.glob("warmup *"))) == 2


def test_results_match_their_requests_and_finished_tasks_are_released(client):
    def count_tasks(dask_scheduler):
        return len(dask_scheduler.tasks)

    with DaskWorkers(client).open_session(
        lambda _, number, __: -number, None, threading.Event()
    ) as submit:
        for start in range(0, 60, 12):
            numbers = range(start, start + 12)
            getters = list(map(submit, numbers))
            assert [get_result() for get_result in getters] == [-number for number in numbers]
        wait_until(lambda: client.run_on_scheduler(count_tasks) <= 12)


def test_fit_does_not_modify_dask(client):
    def get_worker_state(dask_worker):
        uses_global_random = sys.modules["dask.sizeof"].random is sys.modules["random"]
        return uses_global_random, dask_worker.periodic_callbacks["profile"].callback_time

    states = []
    callback = make_epoch_callback(1, lambda: states.extend(client.run(get_worker_state).values()))
    make_regressor(client=client, callback=callback).fit(X, Y)
    assert states == [(True, 10), (True, 10)]
    assert sys.modules["dask.sizeof"].random is random


def test_toolbox_defined_in_main_gives_the_same_result_on_every_backend(cluster, client):
    script = Path(__file__).parents[1] / "support" / "notebook_run.py"
    process = subprocess.run(
        [sys.executable, script, cluster.address], capture_output=True, text=True
    )
    assert process.stdout == "All results are equal.\n", process.stderr


def test_in_process_scheduler_gives_the_same_seeded_run(toolbox, monkeypatch):
    def run_evolution(map_function):
        random.seed(3)
        toolbox.register("map", map_function)
        population, _ = gep.gep_simple(toolbox.population(10), toolbox, 3, verbose=False)
        return list(map(repr, population))

    # Dask reads `distributed.comm.offload` into this constant on import.
    monkeypatch.setattr("distributed.comm.utils.OFFLOAD_THRESHOLD", False)
    toolbox.register("evaluate", lambda individual: (gep.expressed_size(individual),))
    with start_in_process_cluster(1) as local_cluster, local_cluster.get_client() as client:
        assert run_evolution(client.map) == run_evolution(map)


def test_adaptive_cluster_scales_up_from_zero_and_down_again():
    def run_epoch(_, request, __):
        time.sleep(0.5 * (request == "warmup"))  # Long enough for an idle worker to be retired.
        return request

    stop_event = threading.Event()
    timer = threading.Timer(60, stop_event.set)
    with start_in_process_cluster(0) as local_cluster, local_cluster.get_client() as client:
        local_cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=2)
        timer.start()
        with DaskWorkers(client).open_session(run_epoch, None, stop_event, "warmup") as submit:
            timer.cancel()
            assert submit(7)() == 7
        wait_until(lambda: not client.nthreads())


def test_cluster_without_workers_warns_once_and_waits_for_the_stop_event(monkeypatch):
    stop_event, messages = threading.Event(), []

    def record_warning(message, **_):
        messages.append(message)
        stop_event.set()

    monkeypatch.setattr(dask_client, "_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(dask_client, "warnings", SimpleNamespace(warn=record_warning))
    with (
        start_in_process_cluster(0) as local_cluster,
        local_cluster.get_client() as client,
        DaskWorkers(client).open_session(print, None, stop_event) as submit,
    ):
        assert submit(None)() is None
    assert messages == ["Waiting for a Dask worker to join the cluster."]


def test_task_that_kills_too_many_workers_raises_connection_error(tmp_path):
    environment = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with LoopbackCluster(tmp_path, environment) as cluster, connect(cluster.address) as client:
        cluster.add_worker("only")
        with (
            DaskWorkers(client).open_session(
                lambda *_: os._exit(1), None, threading.Event()
            ) as submit,
            pytest.raises(ConnectionError, match="Too many Dask workers died"),
        ):
            submit(None)()


def test_evaluation_and_pickling_errors_propagate_to_the_caller(client, toolbox):
    toolbox.register("map", client.map)
    toolbox.register("evaluate", lambda individual: {}["absent"])
    with pytest.raises(KeyError, match="absent"):
        gep.gep_simple(toolbox.population(6), toolbox, 1, verbose=False)
    toolbox.register("evaluate", lambda individual, lock: (1.0,), lock=threading.Lock())
    with pytest.raises(TypeError, match=r"Cannot send this run.*lock"):
        gep.gep_simple(toolbox.population(6), toolbox, 1, verbose=False)


def test_fit_opens_no_listening_port(client):
    def get_listening_ports():
        connections = psutil.Process().net_connections()
        return {entry.laddr for entry in connections if entry.status == psutil.CONN_LISTEN}

    before, during = get_listening_ports(), []
    make_regressor(
        client=client, callback=lambda _: during.append(get_listening_ports()) or True
    ).fit(X, Y)
    assert during == [before]


def test_unreachable_scheduler_raises_connection_error():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answers at {address}"):
            connect(address, timeout=0.2).__enter__()


@pytest.mark.parametrize("address", ["", None, "nonsense://127.0.0.1:1", "127.0.0.1:port"])
def test_malformed_address_raises_value_error(address):
    with pytest.raises(ValueError, match="not a scheduler's address"):
        connect(address, timeout=0.2).__enter__()


def test_malformed_address_leaves_no_client_to_raise_at_exit():
    program = """if True:
        import contextlib, distributed, gc
        from gepkit.cluster import connect
        with contextlib.suppress(ValueError), connect("127.0.0.1:port"):
            pass
        assert not any(type(item) is distributed.Client for item in gc.get_objects())
    """
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_import_error_names_the_dask_extra(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"gepkit\[dask\]"):
        connect(cluster.address).__enter__()


def test_invalid_client_or_workers_raises_value_error(toolbox):
    with pytest.raises(ValueError, match=r"must be a dask\.distributed\.Client"):
        make_regressor(client="a scheduler").fit(X, Y)
    with pytest.raises(ValueError, match="workers is 4"):
        gep.gep_islands([toolbox.population(4)], toolbox, workers=4)


def test_worker_does_not_draw_from_random_when_offload_is_disabled(client):
    def is_random_state_preserved(*_):
        state = random.getstate()
        time.sleep(1.2)  # With offload, Dask estimates each heartbeat's size from a random sample.
        return random.getstate() == state

    with DaskWorkers(client).open_session(
        is_random_state_preserved, None, threading.Event()
    ) as submit:
        assert submit(None)()
