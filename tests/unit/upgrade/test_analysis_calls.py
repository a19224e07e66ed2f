"""Calls into upstream, and their results."""

from support.upgrading import Upgrade


def test_each_way_in_which_a_call_stops_fitting(tmp_path):
    messages = Upgrade(
        tmp_path,
        old="""
            def grows(a): ...
            def shrinks(a, b): ...
            def renames(a): ...
            def shifts(config, registry=None): ...
        """,
        new="""
            def grows(a, b): ...
            def shrinks(a): ...
            def renames(b): ...
            def shifts(config, size=0, registry=None): ...
        """,
        project="""
            from up.core import grows, renames, shifts, shrinks
            grows(1)  # error: bad-call
            shrinks(1, 2)  # error: bad-call
            renames(a=1)  # error: bad-call
            shifts(config, registry)  # error: bad-call
            renames(1), grows(*values), grows(1, **options), shifts(config, registry=registry)
        """,
    ).check()
    texts = ["needs `b`", "1 positional argument too many", "doesn't take `a`, needs `b`", "`registry` as `size`"]
    assert [text in message for text, message in zip(texts, messages, strict=True)] == [True] * 4
    assert "(1.0: up/core.py:1; 2.0: up/core.py:1)" in messages[0]


def test_methods_constructors_and_kernels(tmp_path):
    template = """
        class Engine:
            def __init__(self, a{0}): ...
            def step(self, a{0}): ...
            @classmethod
            def build(cls, a{0}): ...
            @staticmethod
            def size(a{0}): ...
        @triton.jit
        def kernel(a{0}): ...
    """
    Upgrade(
        tmp_path,
        old=template.format(""),
        new=template.format(", b"),
        project="""
            from up.core import Engine, kernel
            class Ours(Engine):
                def run(self):
                    super().step(1)  # error: bad-call
                    self.step(1)  # error: bad-call
                    Engine.step(self, 1)  # error: bad-call
                    self.build(1)  # error: bad-call
                    self.size(1)  # error: bad-call
                    kernel[(1,)](1, num_warps=4)  # error: bad-call
                    self.step(1, 2), Engine.step(self, 1, 2), Engine.build(1, 2), self.size(1, 2)
            Ours(1)  # error: bad-call
        """,
    ).check()


def test_fields_make_a_constructor(tmp_path):
    template = """
        from dataclasses import dataclass, field
        from typing import ClassVar, NamedTuple, dataclass_transform
        @dataclass_transform()
        def config(cls): ...
        @dataclass
        class Batch:
            size: int
            {0}
        class Key(NamedTuple):
            size: int
            {0}
        @config
        class Config:
            size: int
            {0}
        @dataclass
        class Relaxed:
            size: int
            {1}
    """
    harmless = "a: list = field(default_factory=list); b: int = field(init=False); c: ClassVar[int]"
    Upgrade(
        tmp_path,
        old=template.format("", ""),
        new=template.format("extra: int", harmless),
        project="""
            from dataclasses import dataclass
            from up.core import Batch, Config, Key, Relaxed
            @dataclass
            class Ours(Batch):
                own: int = 0
            Batch(1)  # error: bad-call
            Key(size=1)  # error: bad-call
            Config(size=1)  # error: bad-call
            Ours(size=1, own=2)  # error: bad-call
            Relaxed(1)
        """,
    ).check()


def test_a_call_may_reach_the_projects_patch_or_override(tmp_path):
    template = """
        def sample(a{0}): ...
        class Drafter:
            def propose(self, a{0}): ...
    """
    Upgrade(
        tmp_path,
        old=template.format(""),
        new=template.format(", b"),
        project="""
            from up import core
            def use(drafter: core.Drafter):
                core.sample(1)
                drafter.propose(1)
            class Ours(core.Drafter):
                def propose(self, a, b=None): ...
            # file: plugin/patches.py
            from up import core
            original = core.sample
            def sample(a, b=None):
                return original(a)  # error: bad-call
            core.sample = sample
        """,
    ).check()


def test_a_result_is_unpacked_to_its_length(tmp_path):
    messages = Upgrade(
        tmp_path,
        old="""
            def written(): return 1, 2
            def declared() -> tuple[int, int]: return load()
            def varies(): return 1, 2
        """,
        new="""
            def written(): return 1, 2, 3
            def declared() -> tuple[int, int, int]: return load()
            def varies():
                if flag:
                    return 1, 2, 3
                return 1, 2
        """,
        project="""
            from up.core import declared, varies, written
            a, b = written()  # error: bad-unpacking
            a, b = declared()  # error: bad-unpacking
            a, *b = written()
            a, b = varies()
        """,
    ).check()
    assert "returns 3 values, and this line unpacks 2" in messages[0]


def test_an_error_that_both_versions_have_is_counted_and_not_listed(tmp_path):
    upgrade = Upgrade(tmp_path, both="def run(a): ...\n", project="from up.core import run\nrun()")
    upgrade.check()
    assert upgrade.analyze().old_errors == 1


def test_a_call_must_fit_every_supported_version(tmp_path):
    messages = Upgrade(
        tmp_path,
        both="def same(a): ...\n",
        old="@wrapped\ndef run(a): ...",
        new="@wrapped\ndef run(a, b): ...",
        project="""
            from up.core import run, same
            run(1)  # error: bad-call
            run(1, 2)  # error: bad-call
            same()  # error: bad-call
            run()
        """,
    ).check_versions("1.0", "2.0")
    assert ["in 2.0" in message for message in messages] == [True, False, True]


def test_one_version_alone_gives_only_what_is_sure(tmp_path):
    Upgrade(
        tmp_path,
        both="""
            import torch
            @may_add_arguments
            def wrapped(a): ...
            class Plain:
                def run(self, a): ...
            class Layer(torch.nn.Module): ...
        """,
        project="""
            from up import core
            core.wrapped()
            core.Plain().run()  # error: bad-call
            core.Plain().nowhere  # error: missing-attribute
            core.Layer().training
            def ours(): ...
            core.absent = ours  # error: missing-patch-target
            core.Layer.to = ours
            core.is_patched = True
        """,
    ).check_versions("2.0")


def test_the_keys_of_a_dict_are_keywords(tmp_path):
    messages = Upgrade(
        tmp_path,
        old="def shrinks(a, b=0): ...\ndef grows(a): ...",
        new="def shrinks(a): ...\ndef grows(a, b): ...",
        project="""
            from up.core import grows, shrinks
            def filled(flag):
                options = dict(a=1)
                if flag:
                    options["b"] = 2
                shrinks(**options)  # error: bad-call
            def updated(**options):
                options.update(b=2)
                shrinks(**options)  # error: bad-call
            def complete():
                options = {"a": 1}
                grows(**options)  # error: bad-call
            def guarded():
                options = {"a": 1}
                if up_version_is("1.0"):
                    options["b"] = 2
                shrinks(**options)
            def filled_elsewhere():
                options = {"a": 1}
                fill(options)
                grows(**options)
            def emptied():
                options = {"a": 1, "b": 2}
                options.pop(name)
                shrinks(**options)
            def filtered():
                options = {"a": 1, "b": 2}
                options = select(options)
                shrinks(**options)
        """,
    ).check()
    assert ["doesn't take `b`" in message for message in messages] == [True, True, False]


def test_partial_and_replace_give_some_of_the_arguments(tmp_path):
    template = """
        from dataclasses import dataclass
        def run(a, {0}): ...
        @dataclass
        class Config:
            a: int
            {0}: int
    """
    Upgrade(
        tmp_path,
        old=template.format("b"),
        new=template.format("c"),
        project="""
            from dataclasses import replace
            from functools import partial
            from up.core import Config, run
            def use(config: Config):
                partial(run, b=1)  # error: bad-call
                replace(config, b=1)  # error: bad-call
                partial(run, 1), replace(config, a=1)
        """,
    ).check()


def test_a_decorator_may_keep_an_old_keyword_working(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            def train(tokenizer, steps=1): ...
            def load(path): ...
        """,
        new="""
            @deprecate_kwarg("tokenizer", new_name="processor")
            def train(processor): ...
            @renamed(path="file")
            def load(file): ...
        """,
        project="""
            from up.core import load, train
            train(tokenizer=1)
            load(path=1)
            train(tokenizer=1, steps=2)  # error: bad-call
        """,
    ).check()


def test_a_renamed_keyword_hides_no_other_misfit(tmp_path):
    Upgrade(
        tmp_path,
        old="def train(model, data, steps=1, *, tokenizer): ...",
        new="""
            @deprecate_kwarg("tokenizer", new_name="processor")
            def train(model, data, *, processor): ...
        """,
        project="""
            from up.core import train
            train(1, 2, tokenizer=1)
            train(1, 2, 3, tokenizer=1)  # error: bad-call
        """,
    ).check()


def test_a_renamed_keyword_fills_only_a_parameter_that_the_decorator_may_mean(tmp_path):
    Upgrade(
        tmp_path,
        old="""
            def train(tokenizer): ...
            def load(path): ...
        """,
        new="""
            @deprecate_kwarg("tokenizer", new_name="processor")
            def train(processor, steps): ...
            @accepts_old_names("path")
            def load(file): ...
        """,
        project="""
            from up.core import load, train
            train(tokenizer=1)  # error: bad-call
            load(path=1)
        """,
    ).check()


def test_a_helper_that_looks_at_upstreams_fields_is_a_guard(tmp_path):
    Upgrade(
        tmp_path,
        old="@dataclass\nclass Output:\n    size: int\n    tail: int = 0",
        new="@dataclass\nclass Output:\n    size: int",
        project="""
            from up.core import Output
            class Scheduler:
                @staticmethod
                def _supports(name: str) -> bool:
                    fields = getattr(Output, "__dataclass_fields__", {})
                    return name in fields
                def guarded(self):
                    options = dict(size=1)
                    if self._supports("tail"):
                        options["tail"] = 2
                    return Output(**options)
                def unguarded(self):
                    options = dict(size=1)
                    options["tail"] = 2
                    return Output(**options)  # error: bad-call
        """,
    ).check()
