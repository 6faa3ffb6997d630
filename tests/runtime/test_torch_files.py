import os

import numpy as np
import pytest

from rads_jax import RadsError
from rads_jax.runtime.torch_files import read_state_dict

torch = pytest.importorskip("torch")


@pytest.fixture(params=[True, False], ids=["zip", "stream"])
def save(request, tmp_path):
    def save(state):
        torch.save(state, tmp_path / "x.pth", _use_new_zipfile_serialization=request.param)
        return tmp_path / "x.pth"

    return save


def test_shared_strided_and_other_precisions_are_read(save):
    whole = torch.arange(24.0).reshape(2, 3, 4)
    state = {"whole": whole, "part": whole[1, :, 1:].T, "half": whole.half(), "one": whole.sum()}
    read = read_state_dict(save(state | {"double": whole.double()}))
    assert {x.dtype for x in read.values()} == {np.dtype("float32")}
    for name, tensor in (state | {"double": whole}).items():
        np.testing.assert_array_equal(read[name], tensor.float().numpy(), strict=True)


def test_code_is_refused_and_not_run(save, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(RadsError, match="more than a state dict"):
        read_state_dict(save({"weight": Trap()}))
    assert not (tmp_path / "ran").exists()


def test_a_file_that_is_cut_short_is_refused(save):
    path = save(torch.nn.Conv2d(3, 4, 3).state_dict())
    whole = path.read_bytes()
    for length in [0, len(whole) - 1, *np.random.default_rng(0).integers(len(whole), size=50)]:
        path.write_bytes(whole[:length])
        with pytest.raises(RadsError, match="damaged"):
            read_state_dict(path)
