"""Patches, overrides, abstract methods and copies of `__init__`."""

from support.upgrading import Upgrade

SCHEDULER = """
    class Scheduler:
        def schedule(self{0}): ...
        def never_called(self{0}): ...
        def _inner(self{0}): ...
        def outer(self):
            self._inner({1})
    class Engine:
        def __init__(self):
            self.scheduler: Scheduler = load()
        def step(self):
            self.scheduler.schedule({1})
"""


def test_an_override_is_an_error_only_where_a_caller_proves_it(tmp_path):
    messages = Upgrade(
        tmp_path,
        old=SCHEDULER.format("", ""),
        new=SCHEDULER.format(", throttle=False", "True"),
        project="""
            from up.core import Scheduler
            class Ours(Scheduler):
                def schedule(self): ...  # error: bad-override
                def never_called(self): ...  # warning: bad-override
                def _inner(self): ...  # error: bad-override
            class ReplacesTheCaller(Scheduler):
                def _inner(self): ...  # warning: bad-override
                def outer(self): ...
            class KeepsTheCaller(Scheduler):
                def _inner(self): ...  # error: bad-override
                def outer(self):
                    super().outer()
            class TakesAll(Scheduler):
                def schedule(self, *args, **kwargs): ...
            class NotMeantToBeCalled(Scheduler):
                def schedule(self):  # warning: bad-override
                    raise NotImplementedError
        """,
    ).check()
    assert "doesn't take `throttle` (up/core.py:11 calls it so; 1.0: up/core.py:2; 2.0: up/core.py:2)" in messages[0]


def test_a_caller_may_start_to_pass_what_the_override_never_took(tmp_path):
    Upgrade(
        tmp_path,
        old=SCHEDULER.format(", throttle=False", ""),
        new=SCHEDULER.format(", throttle=False", "throttle=True"),
        project="""
            from up.core import Scheduler
            class Ours(Scheduler):
                def schedule(self): ...  # error: bad-override
                def never_called(self): ...
        """,
    ).check()


def test_a_parameter_that_is_renamed_in_place_matters_for_a_keyword(tmp_path):
    template = """
        class Base:
            def by_keyword(self, {0}): ...
            def by_position(self, {0}): ...
            def run(self):
                self.by_keyword({0}=1)
                self.by_position(1)
    """
    Upgrade(
        tmp_path,
        old=template.format("size"),
        new=template.format("length"),
        project="""
            from up.core import Base
            class Ours(Base):
                def by_keyword(self, size): ...  # error: bad-override
                def by_position(self, size): ...  # warning: bad-override
        """,
    ).check()


def test_a_caller_in_a_class_that_the_project_has_its_own_version_of_proves_nothing(tmp_path):
    template = """
        class Runner:
            def load(self{0}): ...
        class WorkerBase: ...
        class GpuWorker(WorkerBase):
            def start(self, runner: Runner):
                runner.load({1})
    """
    Upgrade(
        tmp_path,
        old=template.format("", ""),
        new=template.format(", dummy", "True"),
        project="""
            from up.core import Runner, WorkerBase
            class NpuWorker(WorkerBase): ...
            class NpuRunner(Runner):
                def load(self): ...  # warning: bad-override
        """,
    ).check()


def test_a_constructor_is_proven_by_a_class_that_is_chosen_at_run_time(tmp_path):
    template = """
        class Chosen:
            def __init__(self{0}): ...
        class Named:
            def __init__(self{0}): ...
        def start(chosen_cls: type[Chosen]):
            chosen_cls({1})
            Named({1})
    """
    Upgrade(
        tmp_path,
        old=template.format("", ""),
        new=template.format(", size=0", "size=1"),
        project="""
            from up.core import Chosen, Named
            class A(Chosen):
                def __init__(self): ...  # error: bad-override
            class B(Named):
                def __init__(self): ...  # warning: bad-override
        """,
    ).check()


def test_an_override_must_return_what_its_caller_unpacks(tmp_path):
    template = """
        class Base:
            def prepare(self):
                return {0}
            def run(self):
                {0} = self.prepare()
    """
    Upgrade(
        tmp_path,
        old=template.format("a, b"),
        new=template.format("a, b, c"),
        project="""
            from up.core import Base
            class Ours(Base):
                def prepare(self):  # error: bad-override
                    return 1, 2
        """,
    ).check()


def test_patches_of_functions_methods_classes_and_kernels(tmp_path):
    template = """
        def sample(a{0}): ...
        def unused(a{0}): ...
        def kernel(a{0}): ...
        class Manager:
            def __init__(self, a{0}): ...
        class Group:
            def send(self, a{0}): ...
        def run(group: Group):
            sample(1{1})
            kernel[grid](1{1}, num_warps=2)
            Manager(1{1})
            group.send(1{1})
    """
    Upgrade(
        tmp_path,
        old=template.format("", ""),
        new=template.format(", b=0", ", b=2"),
        project="""
            from up import core
            def sample(a): ...  # error: bad-patch
            def unused(a): ...  # warning: bad-patch
            def kernel(a): ...  # error: bad-patch
            def send(self, a): ...  # error: bad-patch
            core.sample = sample
            core.unused = unused
            setattr(core, "kernel", kernel)
            core.Group.send = send
            def install():
                def factory(a): ...  # error: bad-patch
                core.Manager = factory
        """,
    ).check()


def test_a_patch_whose_target_is_gone(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            def sample(): ...
            LIMIT = 1
            class Parser:
                size = 1
                def parse(self): ...
                def _convert(self): ...
        """,
        new="class Parser: ...",
        project="""
            from up import core
            def parse(self):
                self._convert()
                self.size  # error: missing-attribute
            def _convert(self): ...
            core.sample = parse  # error: missing-patch-target
            core.LIMIT = 2  # error: missing-patch-target
            core.Parser.parse = parse  # error: missing-patch-target
            core.Parser._convert = _convert  # warning: missing-patch-target
            core.Parser.added = lambda self: None
        """,
    ).check()


def test_a_patch_adds_no_name_if_it_fails_to_save_the_original(tmp_path):
    Upgrade(
        tmp_path,
        old="def wrapped(): ...\ndef supplied(): ...",
        project="""
            from up.core import supplied
            from up.core import wrapped  # error: missing-import
            # file: plugin/patches.py
            from up import core
            core.supplied = print  # warning: missing-patch-target
            original = core.wrapped  # error: missing-attribute
            core.wrapped = print  # error: missing-patch-target
        """,
    ).check()


def test_a_new_abstract_method_and_an_override_that_nothing_calls(tmp_path):
    template = """
        from abc import ABC, abstractmethod
        class Backend(ABC):
            @abstractmethod
            def {0}(self): ...
    """
    messages = Upgrade(
        tmp_path,
        old=template.format("start"),
        new=template.format("launch"),
        project="""
            from up.core import Backend
            class Ours(Backend):  # error: abstract-method
                def start(self): ...  # warning: unused-override
            class OnlyABase(Backend): ...
            class Mixin:
                def start(self): ...
                def launch(self): ...
            class Complete(Mixin, OnlyABase): ...
        """,
    ).check()
    assert "has the abstract method `launch`" in messages[0]


def test_a_copied_init_must_set_what_upstream_reads(tmp_path):
    template = """
        class Root:
            def __init__(self):
                self.enabled = False
                {0}
            def add(self):
                {1}
        class Batch(Root):
            def __init__(self):
                super().__init__()
    """
    new_reads = "self.size\n                if self.enabled: self.extra"
    messages = Upgrade(
        tmp_path,
        old=template.format("", "pass"),
        new=template.format("self.size = self.extra = self.unread = 0", new_reads),
        project="""
            from up.core import Batch
            class Copied(Batch):
                def __init__(self):  # error: incomplete-init
                    self.enabled = False
            class AlmostUpToDate(Batch):
                def __init__(self):  # warning: incomplete-init
                    self.enabled = self.size = False
            class ReplacesTheReader(Batch):
                def __init__(self): ...
                def add(self): ...
            class Calls(Batch):
                def __init__(self):
                    super().__init__()
        """,
    ).check()
    assert "sets `size` (up/core.py:6 reads it;" in messages[0]


def test_changed_bodies_come_with_a_diff_and_comments_do_not_count(tmp_path):
    template = """
        class Base:
            def changed(self):
                return {0}
            def commented(self):
                "Version {0}."
                return 0  # {0}
            def inherited(self):
                return {0}
    """
    upgrade = Upgrade(
        tmp_path,
        old=template.format(1),
        new=template.format(2),
        project="""
            from up.core import Base
            class Ours(Base):
                def changed(self): ...
                def commented(self): ...
        """,
    )
    assert upgrade.analyze().changed_bodies == []
    (notice,) = upgrade.analyze(list_changed_bodies=True).changed_bodies
    assert notice.line == 3
    assert notice.diff.splitlines()[-2:] == ["-        return 1", "+        return 2"]


def test_a_mixin_a_lambda_and_a_patch_through_sys_modules(tmp_path):
    template = """
        def step(a{0}): ...
        def stop(a{0}): ...
        class Base:
            def run(self, a{0}): ...
            def start(self):
                self.run(1{0})
                step(1{0})
                stop(1{0})
    """
    Upgrade(
        tmp_path,
        old=template.format(""),
        new=template.format(", b"),
        project="""
            import sys
            from up import core
            class Mixin:
                def run(self, a): ...  # error: bad-override
            class Mine(Mixin, core.Base): ...
            core.step = lambda a: a  # error: bad-patch
            def stop(a): ...  # error: bad-patch
            sys.modules["up.core"].stop = stop
        """,
    ).check()


def test_an_override_of_a_method_that_forwards_must_fit_the_method_behind_it(tmp_path):
    template = """
        class Operator:
            def on_device(self, *args, **kwargs):
                return self.native(*args, **kwargs)
        class Norm(Operator):
            def native(self, x{}): ...
    """
    (message,) = Upgrade(
        tmp_path,
        old=template.format(""),
        new=template.format(", residual=None"),
        project="""
            from up.core import Norm
            class Mine(Norm):
                def on_device(self, x): ...  # warning: bad-override
        """,
    ).check()
    assert "doesn't take `residual`" in message


def test_an_override_returns_nothing_where_upstream_starts_to(tmp_path):
    (message,) = Upgrade(
        tmp_path,
        old="class Worker:\n    def warm_up(self): work()\n    def load(self): work()",
        new="class Worker:\n    def warm_up(self): return work()\n    def load(self): return work()",
        project="""
            from up.core import Worker
            class Mine(Worker):
                def warm_up(self):  # warning: bad-override
                    work()
                def load(self):
                    raise NotImplementedError
        """,
    ).check()
    assert "returns nothing" in message


def test_the_cure_fits_the_new_difference_and_not_an_old_one(tmp_path):
    (message,) = Upgrade(
        tmp_path,
        old="class Worker:\n    def step(self, batch, extra=0): return 1, 2",
        new="class Worker:\n    def step(self, batch, extra=0): return 1, 2, 3",
        project="""
            from up.core import Worker
            class Mine(Worker):
                def step(self, batch):  # warning: bad-override
                    return 1, 2
        """,
    ).check()
    assert "returns 2 values and not 3" in message
    assert message.endswith("Return what upstream returns.")


def test_a_caller_need_not_name_the_class(tmp_path):
    template = """
        class Base:
            def warm_up(self{0}): ...
        def make() -> Base: ...
        # file: up/engine.py
        from up.core import make
        make().warm_up({1})
    """
    Upgrade(
        tmp_path,
        old=template.format("", ""),
        new=template.format(", size", "1"),
        project="""
            from up.core import Base
            class Mine(Base):
                def warm_up(self): ...  # error: bad-override
        """,
    ).check()
