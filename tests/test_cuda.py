"""The CUDA layer's order and clean-up, on a fake driver. tests/gpu has the real one."""

import gc
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pynvml
import pytest

from edgedet import EdgedetError, InputError
from edgedet.host import GpuState, describe_states
from edgedet.manifest import Preprocessing
from edgedet.measure.load import disturbances
from edgedet.runtimes import nvml

pytest.importorskip("cuda.bindings")
from edgedet.runtimes import cuda, device_images
from tests.fake_cuda import CLEAN_UP, FakeDriver, device_image, echoing_runner, use_everything

RULE = Preprocessing(size=(64, 64))
MODEL = SimpleNamespace(input_shape=(2, 64, 64, 3), preprocessing=RULE)


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setattr(device_images, "compile_kernel", lambda _: b"binary")
    with FakeDriver().installed() as installed:
        yield installed
        gc.collect()


@pytest.fixture
def runner(fake):
    opened = echoing_runner(fake, MODEL)
    yield opened
    opened.close()
    vars(opened).clear()


def last_graph(fake):
    (launched, _), *_ = (call for name, call in reversed(fake.calls) if name == "cuGraphLaunch")
    return [name for name, _ in fake.memory[int(launched)]]


def test_a_call_is_one_launch_of_a_graph_with_the_copies_inside(fake, runner):
    for shade in (3, 200):
        fake.calls.clear()
        runner.place([np.full((64, 64, 3), shade, np.uint8)], RULE)
        assert runner.run()[0].tobytes() == bytes([shade] * 16)
        assert fake.names[1:-1] == ["cuGraphLaunch", "cuStreamSynchronize"]
    mark, up, down = "cuEventRecordWithFlags", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"
    assert last_graph(fake) == [mark, up, mark, "network", mark, down, down, mark]


def test_whichever_call_fails_there_is_a_message_and_nothing_leaks():
    with FakeDriver().installed() as whole:
        use_everything(whole, MODEL)
        gc.collect()
    assert whole.is_clean
    for index, name in enumerate(whole.names[: whole.names.index("cuDeviceGetUuid") + 1]):
        if name not in CLEAN_UP:
            with FakeDriver(fail_at=index).installed() as fake:
                with pytest.raises(EdgedetError, match="CUDA_ERROR_OUT_OF_MEMORY"):
                    use_everything(fake, MODEL)
                gc.collect(1)
                if not fake.is_clean:
                    gc.collect()
            assert fake.is_clean, (index, name, fake.live)


def test_an_interrupt_in_a_capture_ends_it(fake):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), cuda.temporary_session() as session:
        session.capture(interrupt)
    assert fake.names[-1] == "cuDevicePrimaryCtxRelease" and fake.is_clean


def test_a_dropped_engine_is_freed_but_not_the_arrays_that_it_gave(fake):
    boxes = echoing_runner(fake, MODEL).run()[0]
    assert list(fake.live.values()) == ["cuMemFreeHost"]
    del boxes
    assert fake.is_clean


def test_a_closed_engine_is_refused(runner):
    runner.close()
    with pytest.raises(InputError, match="closed"):
        runner.run()


def test_a_forked_child_frees_nothing(fake, runner, monkeypatch):
    fake.calls.clear()
    with monkeypatch.context() as child:
        child.setattr(os, "getpid", lambda: -1)
        runner.close()
    assert fake.calls == []


def test_the_callers_context_stays_current(fake):
    fake.contexts.append(5)
    use_everything(fake, MODEL)
    assert fake.contexts == [5]


@pytest.mark.parametrize(
    ("named", "given", "awaited"), [(11, None, 11), (11, 0, 0), (None, 12, 12), (None, None, None)]
)
def test_a_device_image_is_read_after_its_stream_and_never_copied(
    fake, runner, named, given, awaited
):
    fake.calls.clear()
    runner.place([device_image(stream=named)], RULE, given)
    runner.run()
    wait = "cuCtxSynchronize" if awaited is None else "cuStreamWaitEvent"
    assert fake.names.index(wait) < fake.names.index("cuLaunchKernel")
    recorded = [call[1] for name, call in fake.calls if name == "cuEventRecord"]
    assert recorded == [awaited] * (awaited is not None)
    assert "cuMemcpyHtoDAsync" not in fake.names + last_graph(fake)

    runner.place([np.zeros((9, 9, 3), np.uint8)], RULE)
    runner.run()
    assert "cuMemcpyHtoDAsync" in last_graph(fake)


@pytest.mark.parametrize(
    ("image", "state", "message"),
    [
        (device_image(typestr="<f4"), {}, "float32"),
        (device_image(shape=(3, 48, 64)), {}, r"\[3, 48, 64\]"),
        (device_image(), {"array_context": 5}, "autoprimaryctx"),
        (device_image(), {"array_device": 1}, "on GPU 1"),
    ],
)
def test_an_array_that_the_kernel_cannot_read_is_refused(fake, runner, image, state, message):
    vars(fake).update(state)
    with pytest.raises(InputError, match=message):
        runner.place([image], RULE)
    assert "cuLaunchKernel" not in fake.names


def test_bindings_too_new_for_the_driver_are_named(fake):
    fake.served = 12060
    with pytest.raises(InputError, match="cuda-bindings<13"):
        cuda.this_gpu()


@pytest.mark.parametrize("capability", ["7.5", "8.7", "9.0", "12.0"])
def test_the_resize_compiles_for_real(capability):
    assert device_images.compile_kernel(capability).startswith(b"\x7fELF")


def test_what_nvml_cannot_read_is_none(monkeypatch):
    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", unsupported)
    monkeypatch.setenv("PATH", "")
    assert nvml.read_state("GPU-0") == GpuState()

    reasons = pynvml.nvmlClocksEventReasonGpuIdle | pynvml.nvmlClocksEventReasonHwThermalSlowdown
    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetHandleByUUID": 1,
        "nvmlDeviceGetPowerUsage": 7500,
        "nvmlDeviceGetCurrentClocksEventReasons": reasons,
        "nvmlDeviceGetComputeRunningProcesses": [SimpleNamespace(pid=each) for each in (1, 2)],
        "nvmlDeviceGetGraphicsRunningProcesses": [SimpleNamespace(pid=2)],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, lambda *_, answer=answer: answer)
    state = nvml.read_state("GPU-0")
    assert state == GpuState(power_w=7.5, throttling=["heat"], other_processes=1)
    throttled, shared = disturbances(None, None, [GpuState(), state], "then")
    assert "heat" in throttled and "Other processes" in shared


def test_a_jetsons_power_mode_is_read(monkeypatch):
    tool = Path("nvpmodel")
    tool.write_text(
        "#!/bin/sh\necho 'NVPM WARN: fan mode is not set!\nNV Power Mode: MAXN_SUPER\n2'"
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert nvml.read_state("GPU-0").power_mode == "MAXN_SUPER"


def test_readings_are_shown_as_ranges():
    states = [GpuState(clock_mhz=990, power_w=9.6), GpuState(clock_mhz=1300, power_w=10.2)]
    assert describe_states([*states, GpuState()]) == "990–1300 MHz, 10 W"
