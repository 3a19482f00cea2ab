"""Finds Vulkan's commands through the system's loader, and turns their failures into exceptions."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from lanewise.errors import DeviceError
from lanewise.runtime.vulkan import vk

VERSION_1_2, VERSION_1_3 = (1 << 22 | minor << 12 for minor in (2, 3))

_PORTABILITY = b"VK_KHR_portability_enumeration"
_MAC_FOLDERS = ("", "/opt/homebrew/lib", "/usr/local/lib", "/opt/local/lib")
"""The system's own search, and then where Homebrew, the Vulkan SDK and MacPorts install."""

NO_DRIVER = (
    "Vulkan found no device: install your GPU's Vulkan driver (on Debian and Ubuntu, mesa-vulkan-drivers "
    "serves AMD, Intel and the CPU; on macOS, brew install molten-vk), or name its manifest in "
    "VK_DRIVER_FILES"
)
_LOST = (
    "the Vulkan device was lost: a kernel touched memory that is not its own, or ran past the system's time "
    "limit, or the driver failed. Its arrays are gone, so start a new process. To find a bad access, run the "
    "kernel with checked=True or on the device 'check'"
)

S = TypeVar("S", bound=ctypes.Structure)


class Commands:
    """The commands of one instance or device, without their `vk`. Each takes that handle by itself."""

    def __init__(self, find: Callable[[bytes], int], handle: int | None) -> None:
        self._find = find
        self.handle = handle

    def __getattr__(self, name: str) -> Callable[..., Any]:
        result, *parameters = vk.COMMANDS[name]
        command: Any = ctypes.CFUNCTYPE(result, *parameters)(self._find(f"vk{name}".encode()))
        if result is vk.Result:
            command.errcheck = lambda code, *_: check(name, code)
        bound = partial(command, self.handle) if parameters[0] in (vk.Instance, vk.Device) else command
        setattr(self, name, bound)
        return bound

    def unchecked(self, name: str) -> Callable[..., Any]:
        """A quick command that converts no arguments and keeps the GIL, at a third of the cost."""
        return ctypes.PYFUNCTYPE(vk.COMMANDS[name][0])(self._find(f"vk{name}".encode()))

    def create(self, name: str, info: ctypes.Structure) -> int:
        handle = ctypes.c_uint64()
        getattr(self, name)(info, None, handle)
        return handle.value


def check(command: str, code: int) -> int:
    if code >= 0:
        return code
    name = vk.ERRORS.get(code, f"error {code}")
    if name == "VK_ERROR_DEVICE_LOST":
        raise DeviceError(_LOST)
    if name == "VK_ERROR_INCOMPATIBLE_DRIVER":
        raise DeviceError(NO_DRIVER)
    if name in ("VK_ERROR_OUT_OF_HOST_MEMORY", "VK_ERROR_OUT_OF_DEVICE_MEMORY", "VK_ERROR_TOO_MANY_OBJECTS"):
        raise MemoryError(f"the Vulkan driver is out of memory: vk{command} gave {name}")
    raise DeviceError(f"the Vulkan driver failed: vk{command} gave {name}")


def chain(head: S, *extensions: ctypes.Structure) -> S:
    """Links structures by `pNext`. The head keeps the others alive."""
    links: list[ctypes.Structure] = [head, *extensions]
    for link, following in zip(links, (*extensions, None), strict=True):
        link.pNext = None if following is None else ctypes.addressof(following)
    head.extensions = extensions
    return head


def enumerate_all(command: Callable[..., Any], element: Any, *arguments: object) -> list[Any]:
    count = ctypes.c_uint32()
    command(*arguments, count, None)
    items = (element * count.value)(*[element() for _ in range(count.value)])
    command(*arguments, count, items)
    return list(items[: count.value])


def _finder(function: Any, handle: int | None) -> Callable[[bytes], int]:
    return partial(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(function), handle)


def library_names() -> list[str]:
    if sys.platform != "darwin":
        return ["vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1"]
    sdk = [os.path.join(root, "lib")] if (root := os.environ.get("VULKAN_SDK")) else []
    # MoltenVK can do without a loader.
    names = ("libvulkan.1.dylib", "libMoltenVK.dylib")
    return [os.path.join(folder, name) for name in names for folder in (*sdk, *_MAC_FOLDERS)]


@cache
def _library() -> ctypes.CDLL:
    errors = []
    for name in library_names():
        try:
            return ctypes.CDLL(name)
        except OSError as error:
            errors.append(error)
    raise DeviceError(
        f"the Vulkan loader is missing ({errors[0]}): install it with your GPU's driver. On Debian and "
        "Ubuntu it is the package libvulkan1, and on macOS: brew install molten-vk"
    )


@cache
def instance() -> Commands:
    find = ("vkGetInstanceProcAddr", _library())
    application = vk.ApplicationInfo(pEngineName=b"Lanewise", apiVersion=VERSION_1_3)
    info = vk.InstanceCreateInfo(pApplicationInfo=ctypes.pointer(application))
    entry, handle = Commands(_finder(find, None), None), vk.Instance()
    offered = enumerate_all(entry.EnumerateInstanceExtensionProperties, vk.ExtensionProperties, None)
    if any(extension.extensionName == _PORTABILITY for extension in offered):
        # Or the loader hides drivers that are built on another API, as MoltenVK is on Metal.
        info.flags = vk.INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
        info.enabledExtensionCount, info.ppEnabledExtensionNames = 1, (ctypes.c_char_p * 1)(_PORTABILITY)
    entry.CreateInstance(info, None, handle)
    return Commands(_finder(find, handle.value), handle.value)


def device_commands(handle: int | None) -> Commands:
    return Commands(_finder(("vkGetDeviceProcAddr", _library()), handle), handle)
