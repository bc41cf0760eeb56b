"""What differs on a GPU: whether it is in use, and its memory."""

import ctypes
from pathlib import Path

import jax

from jaxtrip.core.progress import log


def is_accelerator(device: jax.Device | None = None) -> bool:
    """Whether the device, or else JAX's default one, is anything but a CPU."""
    return (device.platform if device else jax.default_backend()) != "cpu"


def warn_if_gpu_unused(driver: Path = Path("/dev/nvidiactl")) -> None:
    """Warns if there is an NVIDIA driver but JAX runs on the CPU, unless JAX_PLATFORMS chose it."""
    if driver.exists() and not jax.config.values["jax_platforms"] and not is_accelerator():
        log.warning(
            "This machine has an NVIDIA GPU, but JAX is running on the CPU. To use the GPU, run: "
            'pip install "jax[cuda13]", or "jax[cuda12]" if nvidia-smi shows a driver below 580'
        )


def free_bytes(device: jax.Device) -> int | None:
    """What this process can still get of an accelerator's memory, if that can be known.

    JAX's limit is a share of the whole card, whatever other programs hold. So the driver is asked.
    """
    stats, bounds = device.memory_stats() or {}, []
    in_use = stats.get("bytes_in_use", 0)
    if "bytes_limit" in stats:
        bounds.append(stats["bytes_limit"] - in_use)
    if (on_card := _free_on_card(device)) is not None:
        bounds.append(on_card + max(stats.get("pool_bytes", 0) - in_use, 0))
    return min(bounds, default=None)


def _free_on_card(device: jax.Device) -> int | None:
    """From CUDA's driver, which numbers cards as JAX does. nvidia-smi numbers them otherwise."""
    if "cuda" not in device.client.platform_version:
        return None
    cuda, card, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    cuda.cuDeviceGet(ctypes.byref(card), device.local_hardware_id)
    if cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), card):
        return None
    cuda.cuCtxPushCurrent_v2(context)
    has_failed = cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    cuda.cuCtxPopCurrent_v2(ctypes.byref(context))
    cuda.cuDevicePrimaryCtxRelease_v2(card)
    return None if has_failed else free.value
