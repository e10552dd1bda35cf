"""Under a cap on its address space, a run gives its usual result or refuses."""

import resource
from functools import partial

import pytest
from support import SANITIZED

NOT_LOADED = 127


@pytest.mark.skipif(SANITIZED, reason="a sanitizer reserves terabytes of address space")
def test_no_cap_makes_it_crash(qscope, cnn):
    command = ("report", *cnn, "--format=json", "--analysis=errors", "--threads=3", "--db=:memory:")
    expected, statuses = qscope(*command).stdout, set()
    for mib in (*range(80, 320, 16), 2048):
        cap = partial(resource.setrlimit, resource.RLIMIT_AS, (mib << 20, mib << 20))
        done = qscope(*command, status=None, preexec_fn=cap)
        statuses.add(done.returncode)
        assert done.returncode != 0 or done.stdout == expected
        assert done.returncode != 2 or "memory" in done.stderr
    assert statuses - {NOT_LOADED} == {0, 2}
