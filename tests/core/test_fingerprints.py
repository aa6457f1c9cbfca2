import os
import subprocess
import sys

import pytest

from ketlearn.core.fingerprints import fingerprint

SCRIPT = """
import abc, enum, functools, threading
from dataclasses import dataclass
import numba, numpy as np
RATE, TABLE, LOCK, UNUSED = 0.11, np.array([12.0]), threading.Lock(), 0.99
class Mode(enum.Enum):
    FAST = 13
@functools.cache
def helper(x, shift=14):
    import late
    return helper(x) + 15 if x in {"a", "b", "c", "d"} else late.f()
@numba.njit
def compiled(x):
    return x * 16
@dataclass
class Options:
    size: int = 17
class Base(abc.ABC):
    scale = 18
    @property
    def rho(self):
        return [19 for _ in TABLE]
def closure(k):
    return lambda: k
class Learner(Base):
    extra = staticmethod(closure(20))
    def update(self, options=Options(21)):
        super().update(helper(RATE), compiled(1), Mode.FAST, LOCK, np.sin)
VALUE = functools.partial(Learner, step=22)
"""


@pytest.fixture
def of(tmp_path, monkeypatch):
    (tmp_path / "late.py").write_text("def f(): return 23")
    monkeypatch.syspath_prepend(tmp_path)

    def of(script):
        monkeypatch.delitem(sys.modules, "late", raising=False)
        exec(script, names := {"__name__": "__main__"})
        return fingerprint(names["VALUE"])

    return of


@pytest.mark.parametrize("number", range(11, 24))
def test_any_change_of_behaviour_shows(number, of, tmp_path):
    before = of(SCRIPT)
    if number == 23:
        (tmp_path / "late.py").write_text("def f(): return 777")
    assert of(SCRIPT.replace(str(number), "77")) != before


def test_comments_and_other_code_do_not_count(of):
    assert of("# A note\n\n" + SCRIPT.replace("0.99", "0.5")) == of(SCRIPT)


def test_a_member_may_refer_to_its_set(of):
    script = "class VALUE:\n    made, rate = set(), 1\nVALUE.made |= {VALUE(), VALUE()}"
    assert of(script) == of(script) != of(script.replace("1", "2"))


@pytest.mark.parametrize("first", ["", "import dill"])
def test_it_is_the_same_in_another_process_and_after_use(first, of, tmp_path):
    code = first + SCRIPT + "compiled(1); import cloudpickle; cloudpickle.dumps(Options())\n"
    code += "from ketlearn.core.fingerprints import fingerprint; print(fingerprint(VALUE))"
    environment = os.environ | {"PYTHONHASHSEED": "5"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert printed.strip() == of(SCRIPT)
