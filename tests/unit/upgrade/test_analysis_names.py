"""Imports and attributes that an upgrade takes away."""

from support.upgrading import Upgrade


def test_a_gone_name_is_reported_with_its_old_place_and_its_new_home(tmp_path):
    messages = Upgrade(
        tmp_path,
        old="""
            def moved(): ...
            def dropped(): ...
            # file: up/old_module.py
            class Engine: ...
        """,
        new="""
            # file: up/tools.py
            def moved(): ...
            class Engine: ...
        """,
        project="""
            from up.core import moved  # error: missing-import
            from up.core import dropped  # error: missing-import
            from up.old_module import Engine  # error: missing-import
            import up.old_module  # error: missing-import
            from up import old_module  # error: missing-import
            import importlib
            importlib.import_module("up.old_module")  # error: missing-import
            dropped(1, 2, 3)
        """,
    ).check()
    assert messages[0] == (
        "`up.core.moved` in 2.0 is not there (1.0: up/core.py:1; 2.0: up/tools.py:1). Import from `up.tools`."
    )
    assert "Use what replaces it" in messages[1]
    assert "Import from `up.tools`" in messages[2]


def test_a_name_may_come_through_an_import_a_star_or_compiled_code(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            a = b = c = 1
            # file: up/fast.py
            def kernel(): ...
            # file: up/dynamic.py
            d = 1
        """,
        new="""
            from .first import a
            from up.second import *
            # file: up/first.py
            a = 1
            # file: up/second.py
            b = 1
            # file: up/fast.cpython-311-x86_64-linux-gnu.so
            # file: up/dynamic.py
            globals().update(d=1)
        """,
        project="""
            from up.core import a, b
            from up.core import c  # error: missing-import
            from up.fast import kernel
            from up.dynamic import d
        """,
    ).check()


def test_a_stub_for_type_checkers_does_not_keep_a_lazy_name_alive(tmp_path):
    shared = """
        import sys
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            KEPT: int = 1
            GONE: int = 1
        def __getattr__(name):
            if name in variables:
                return variables[name]()
            raise AttributeError(name)
    """
    Upgrade(
        tmp_path,
        both=shared,
        old='variables = {"KEPT": lambda: 1, "GONE": lambda: 2}',
        new='variables = {"KEPT": lambda: sys.modules[__name__].OTHER}',
        project="""
            from up import core
            core.KEPT
            core.GONE  # error: missing-attribute
        """,
    ).check()


def test_a_getattr_that_can_answer_anything_hides_nothing_that_we_know(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            value = 1
            class Config:
                size = 1
        """,
        new="""
            def __getattr__(name):
                return load(name)
            class Config:
                def __getattr__(self, name): ...
        """,
        project="""
            from up.core import Config, value
            Config().size
        """,
    ).check()


def test_attributes_are_followed_through_annotations_results_and_containers(tmp_path):
    Upgrade(
        tmp_path,
        both="""
            from typing import Optional
            class Runner:
                def __init__(self, requests: "dict[str, Request]"):
                    self.requests = requests
                    self.waiting: list[Request] = []
                @property
                def first(self) -> Optional["Request"]: ...
            def current() -> "Request | None": ...
        """,
        old="""
            class Request:
                def __init__(self):
                    self.kept, self.gone = 1, 2
        """,
        new="""
            class Request:
                def __init__(self):
                    self.kept = 1
        """,
        project="""
            from up.core import Request, Runner, current
            class Ours(Runner):
                def step(self, request: Request, anything):
                    request.kept
                    request.gone  # error: missing-attribute
                    anything.gone
                    self.requests["a"].gone  # error: missing-attribute
                    self.first.gone  # error: missing-attribute
                    [item.gone for item in self.waiting]  # error: missing-attribute
                    for _, item in self.requests.items():
                        item.gone  # error: missing-attribute
                    request = current()
                    getattr(request, "gone")  # error: missing-attribute
                    (lambda request: request.gone)(anything)
                def careful(self, request: Request):
                    return getattr(request, "gone", None)
        """,
    ).check()


def test_an_attribute_that_the_project_sets_only_after_reading_it_is_missing(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            class Runner:
                def __init__(self):
                    self.flag = self.size = 1
        """,
        new="class Runner: ...",
        project="""
            from up.core import Runner
            class Ours(Runner):
                def __init__(self):
                    super().__init__()
                    self.size = 2
                def step(self):
                    if self.flag:  # error: missing-attribute
                        self.flag = self.size
        """,
    ).check()


def test_an_attribute_may_come_from_a_subclass_or_from_outside_the_class(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            class Layer:
                moved_down = set_outside = registered = set_by_project = 1
        """,
        new="""
            class Layer:
                def __init__(self):
                    self.register_buffer("registered", 1)
            class Special(Layer):
                moved_down = 1
            def prepare(layer):
                layer.set_outside = 1
        """,
        project="""
            from up.core import Layer
            def use(layer: Layer, anything):
                layer.moved_down, layer.set_outside, layer.registered
                anything.set_by_project = 1
                layer.set_by_project  # warning: missing-attribute
        """,
    ).check()


def test_isinstance_narrows_a_name(tmp_path):
    Upgrade(
        tmp_path,
        both="class Base: ...\n",
        old="""
            class Full(Base):
                window = 1
        """,
        new="class Full(Base): ...",
        project="""
            from up.core import Base, Full
            def use(spec, other: Base, holder):
                spec.window
                if isinstance(spec, Full):
                    spec.window  # error: missing-attribute
                spec.window
                isinstance(other, Full) and other.window  # error: missing-attribute
                if not isinstance(holder.spec, Full):
                    return
                holder.spec.window  # error: missing-attribute
                holder = spec
                holder.spec.window
        """,
    ).check()


def test_an_operator_must_be_registered(tmp_path):
    Upgrade(
        tmp_path,
        old='register(op_name="attention")\ncustom_op("up::norm")',
        new='register(op_name="new_attention")\ncustom_op("up::norm")\nSPLIT_AT = ["up::attention"]',
        project="""
            import torch
            register(op_name="ours")
            torch.ops.up.attention()  # error: missing-attribute
            torch.ops.up.norm(), torch.ops.up.ours(), torch.ops.aten.attention()
        """,
    ).check()


def test_what_a_test_does_to_upstream_holds_only_in_that_test(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            def helper(): ...
            # file: up/extra.py
        """,
        project="""
            import up.extra  # error: missing-import
            from up.core import helper  # error: missing-import
            # file: tests/test_it.py
            import sys
            from unittest.mock import patch
            import up.core
            sys.modules["up.extra"] = object()
            import up.extra
            @patch("up.core.helper")  # error: missing-patch-target
            def test_it(monkeypatch):
                monkeypatch.setattr(up.core, "helper", 1)  # error: missing-patch-target
                monkeypatch.setattr(up.core, "helper", 1, raising=False)
        """,
    ).check()


def test_a_lazy_package_has_the_names_that_it_shows_to_type_checkers(tmp_path):
    template = """
        def run(a{extra}): ...
        # file: up/models.py
        class Kept: ...
        {model}
        # file: up/__init__.py
        import sys
        if TYPE_CHECKING:
            from .core import run
            from .models import *
        else:
            sys.modules[__name__] = LazyModule(__name__, dict(core=["run", "unlisted"]))
    """
    Upgrade(
        tmp_path,
        old=template.format(extra="", model="class Gone: ..."),
        new=template.format(extra=", b", model=""),
        project="""
            from up import Kept, run, unlisted, made_at_run_time
            from up import Gone  # error: missing-import
            run(1)  # error: bad-call
        """,
    ).check()


def test_a_package_that_takes_the_place_of_another_may_have_any_submodule(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            # file: up/layers/__init__.py
            # file: up/layers/linear.py
            class Linear: ...
        """,
        new="""
            # file: up/layers/__init__.py
            import sys, other_layers
            sys.modules[__name__] = other_layers
        """,
        project="""
            from up.layers import linear
            from up.layers.linear import Linear
        """,
    ).check()


def test_a_patch_in_a_function_comes_too_late_for_the_imports_of_its_module(tmp_path):
    Upgrade(
        tmp_path,
        old="def gone(): ...",
        project="""
            import plugin.imported
            from up import core
            from up.core import gone  # error: missing-import
            def install():
                core.gone = print  # warning: missing-patch-target
                import plugin.later
            # file: plugin/imported.py
            from up.core import gone  # error: missing-import
            # file: plugin/later.py
            from up.core import gone
        """,
    ).check()


def test_isinstance_with_several_classes(tmp_path):
    template = """
        class Base: ...
        class Full(Base):
            size: int
            {}
        class Window(Base):
            size: int
            window: int
    """
    Upgrade(
        tmp_path,
        old=template.format("blocks: int; window: int"),
        new=template.format(""),
        project="""
            from up.core import Full, Window
            def use(spec):
                if isinstance(spec, (Full, Window)):
                    spec.blocks  # error: missing-attribute
                    if not isinstance(spec, Full):
                        spec.window
        """,
    ).check()


def test_a_method_becomes_a_property_or_the_other_way(tmp_path):
    messages = Upgrade(
        tmp_path,
        old="""
            class Config:
                def size(self): ...
                @property
                def is_big(self): ...
                def hook(self): ...
        """,
        new="""
            class Config:
                @property
                def size(self): ...
                def is_big(self): ...
                def hook(self): ...
        """,
        project="""
            from up.core import Config
            def use(config: Config):
                config.size()  # error: missing-attribute
                if config.is_big:  # warning: missing-attribute
                    register(config.hook)
        """,
    ).check()
    assert "is a property" in messages[0]
    assert "doesn't call it" in messages[1]


def test_an_annotation_counts_if_python_works_it_out(tmp_path):
    Upgrade(
        tmp_path,
        old="class Gone: ...",
        project="""
            from up import core
            def use(items: list[core.Gone]): ...  # error: missing-attribute
            # file: plugin/lazy.py
            from __future__ import annotations
            from up import core
            def use(item: core.Gone): ...
        """,
    ).check()


def test_a_folder_without_an_init_file_is_read_whole(tmp_path):
    Upgrade(
        tmp_path,
        old="class Base:\n    def gone(self): ...",
        new="class Base: ...",
        project="""
            # file: namespace/worker.py
            from up.core import Base
            class Worker(Base):
                def step(self):
                    self.gone()  # error: missing-attribute
        """,
    ).check()


def test_a_namesake_that_was_always_there_is_no_new_home(tmp_path):
    lost, moved = Upgrade(
        tmp_path,
        old="class Metadata: ...\nclass Logprob: ...\n# file: up/other.py\nclass Metadata: ...",
        new="# file: up/other.py\nclass Metadata: ...\nclass Logprob: ...",
        project="""
            from up.core import Metadata  # error: missing-import
            from up.core import Logprob  # error: missing-import
        """,
    ).check()
    assert "other" not in lost
    assert "Import from `up.other`" in moved
