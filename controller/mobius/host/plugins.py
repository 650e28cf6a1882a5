"""Starts what a plugin's `use` names."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from mobius._shared import native
from mobius._shared.files import make_folder
from mobius.compiler.plugins import PluginSpec
from mobius.compiler.program import RULES_PLUGIN
from mobius.errors import MobiusError
from mobius.host.datasets import DatasetStore
from mobius.host.detection import Detection
from mobius.host.loading import find_class
from mobius.host.runner import LOADING_SECONDS, Runner, describe
from mobius.host.settings import MIB, worker_settings
from mobius.host.streams import FOR_FILES, Settings, block_settings, stream_files
from mobius.host.watchdog import Watchdog
from mobius.plugin import Plugin
from mobius.policy.names import folder_name


@dataclass(frozen=True)
class Node:
    """A plugin that runs. The rules are the worker's own, and have no `plugin`."""

    spec: PluginSpec
    plugin: native.Plugin | None = None
    detection: Detection | None = None
    rules: native.RuleSet | None = None  # the detection's, compiled
    takes_blocks: bool = False
    copies: tuple[native.Plugin | None, ...] = ()  # for the workers after the first

    def plugin_of(self, worker: int) -> native.Plugin | None:
        return self.copies[worker - 1] if worker and self.plugin else self.plugin


@dataclass(frozen=True)
class Starter:
    """A plugin counts as hung after `timeout` seconds on one packet or block."""

    log_dir: Path
    timeout: float = 5
    inputs: Sequence[os.stat_result] = ()  # the files that are being scanned
    interfaces: Mapping[int, str] = field(default_factory=dict)  # by port

    @cached_property
    def datasets(self) -> DatasetStore:
        return DatasetStore(self.log_dir)

    def start(self, spec: PluginSpec) -> Node:
        try:
            if spec.use == RULES_PLUGIN:
                detection = Detection(**spec.options)
                return Node(spec, detection=detection, rules=detection.compile(self.datasets))
            built_in = {"capture": self._capture, "streams": self._streams}
            if spec.use in built_in:
                return Node(spec, built_in[spec.use](spec, **spec.options))  # type: ignore[operator]
            return self._python(spec, [RULES_PLUGIN, *built_in])
        except (Exception, SystemExit) as error:
            raise MobiusError(f"plugin {spec.name}: {describe(error)}") from error

    def _folder(self, spec: PluginSpec, folder: str | None) -> Path:
        path = self.log_dir / (folder or folder_name(spec.name))
        try:
            return make_folder(path)
        except OSError as error:
            raise MobiusError(f"cannot make the folder {path}: {error.strerror}") from error

    def _capture(
        self, spec: PluginSpec, /, folder: str | None = None, size: int = 100 * MIB, keep: int = 10
    ) -> native.Plugin:
        for name, value in {"size": size, "keep": keep}.items():
            if type(value) is not int or not 0 < value < 2**60:
                raise MobiusError(f"{name}: {value!r} is not a positive whole number")
        inputs = [(file.st_dev, file.st_ino) for file in self.inputs]
        path = os.fsencode(self._folder(spec, folder))
        return native.capture_recorder(spec.name, path, size, keep, inputs)

    def _streams(
        self, spec: PluginSpec, /, folder: str | None = None, **options: Any
    ) -> native.Plugin:
        settings = block_settings(Settings(**FOR_FILES | {"timeout": 600} | options), spec.traffic)
        return native.stream_recorder(spec.name, settings, stream_files(self._folder(spec, folder)))

    def _python(self, spec: PluginSpec, built_in: Sequence[str]) -> Node:
        watchdog, options = Watchdog(f"plugin {spec.name}"), dict(spec.options)
        try:
            kind = watchdog.call(lambda: find_class(spec.use, built_in), LOADING_SECONDS)
            takes_blocks = kind.on_block is not Plugin.on_block
            if takes_blocks == (kind.on_packet is not Plugin.on_packet):
                message = f"{kind.__name__} must define exactly one of on_packet and on_block"
                raise MobiusError(message)
            runner = Runner(watchdog, self.timeout, worker_settings(spec.traffic))
            if takes_blocks:
                settings = block_settings(Settings(**options.pop("reassembly", {})), spec.traffic)
                plugin = native.block_plugin(spec.name, runner, settings)
            else:
                plugin = native.packet_plugin(spec.name, runner)
            runner.start(kind, spec.name, self.log_dir, self.interfaces, options)
        except BaseException:
            watchdog.stop()
            raise
        return Node(spec, plugin, takes_blocks=takes_blocks)
