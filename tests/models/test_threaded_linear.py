import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from kmine.models.kmine.threaded_linear import ThreadedLinear


@given(st.integers(1, 3), st.integers(1, 2), st.integers(1, 9), st.booleans())
def test_it_is_a_linear_layer(threads, rows, outputs, biased):
    torch.manual_seed(0)
    arguments = torch.randn(rows, 1, 5), torch.randn(outputs, 5), torch.randn(outputs) if biased else None
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    with ThreadedLinear():
        result = F.linear(*arguments)
    torch.set_num_threads(before)
    assert_close(result, F.linear(*arguments))
