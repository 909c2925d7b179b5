# REQUIRES: full
# RUN: %pytest -p no:logging
"""Mutation, aliasing, strides, random numbers, errors and fallbacks are those of eager PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from backend_support import assert_same_results, check_against_eager, compile_for

import tilecore as tc


def test_mutated_inputs(device):
    def update(a, b, cache, position, counter):
        old = a.clone()
        a.copy_(b.T)
        b.mul_(old.T)
        cache.index_copy_(1, position, a[:2, None])
        cache[0, 1:3] += 1
        counter += 1
        return cache.sum(1), old, a

    inputs = torch.randn(3, 8), torch.randn(3, 8).T, torch.randn(2, 5, 8), torch.tensor([3])
    check_against_eager(device, update, *inputs, torch.tensor(4.0, dtype=torch.float64))


def test_overlapping_inputs_with_a_mutation(device):
    def update(x, y):
        x.add_(1)
        return y * 2

    actual, expected = (torch.arange(8.0, device=device) for _ in range(2))
    result = compile_for(device, update, fallback=True)(actual[:6], actual[2:])
    assert_same_results((result, actual), (update(expected[:6], expected[2:]), expected))


def test_aliases_and_strides_of_results(device):
    def create_aliases(x, image):
        y = x * 2
        return (
            x[1:],
            y,
            y.T[1],
            y.clone(),
            x.clone(),
            image.relu(),
            y.as_strided((2, 2), (1, 2), 1) + 1,
        )

    def describe(tensors):
        storages = [x.untyped_storage().data_ptr() for x in tensors]
        return [
            (storages.index(address), x.stride(), x.storage_offset())
            for address, x in zip(storages, tensors, strict=True)
        ]

    x = torch.randn(6, 8, device=device).T[::2, ::2]
    image = torch.randn(2, 3, 4, 5, device=device).to(memory_format=torch.channels_last)
    actual, expected = compile_for(device, create_aliases)(x, image), create_aliases(x, image)
    assert_same_results(actual, expected)
    assert describe([x, *actual]) == describe([x, *expected])


def test_result_can_be_updated_under_autograd(device):
    x = torch.randn(4, 8, device=device).T.requires_grad_()
    compile_for(device, lambda x: x * 3)(x).mul_(2).sum().backward()
    assert (x.grad == 6).all()


def test_random_ops_use_the_generator_in_order(device):
    def sample(x):
        noisy = F.dropout(x.exp(), 0.5) + torch.rand_like(x)
        return noisy * torch.randn(8, device=x.device), torch.randint(9, (4,), device=x.device) + 1

    x = torch.randn(4, 8, device=device)
    torch.manual_seed(1)
    with pytest.warns(tc.CompileWarning, match=r"aten\.randint.* random number generator"):
        actual = compile_for(device, sample, fallback=True)(x), torch.rand(1, device=device)
    torch.manual_seed(1)
    assert_same_results(actual, (sample(x), torch.rand(1, device=device)))


@pytest.mark.parametrize(
    ("function", "valid", "invalid", "message"),
    [
        (lambda x, index: x[index], -4, -5, "out of range"),
        (lambda x, index: F.embedding(index, x), 3, -1, "out of range"),
        (lambda x, index: x.index_copy(0, index, x[:1]), 3, 2**32, "out of range"),
        (lambda x, index: x.long() // index, -2, 0, "ZeroDivisionError"),
    ],
)
def test_invalid_integer_operand_is_an_error(function, valid, invalid, message):
    """A failed assertion would make a GPU unusable, so this is only simulated."""
    compiled, x = compile_for("cpu", function), torch.randn(4, 8) * 9
    assert_same_results(compiled(x, torch.tensor([valid])), function(x, torch.tensor([valid])))
    with pytest.raises(tc.SimulationError, match=message) as error:
        compiled(x, torch.tensor([invalid]))
    assert error.value.filename == __file__


def call_unsupported_ops(x):
    selected = x[x > 0] * 2
    return torch.atan(x + 1).T * 2 + selected.sum(), torch.fft.fft(x).abs() + 1


def test_remark_names_the_op_and_its_line(device):
    x = torch.randn(4, 8, device=device)
    line = call_unsupported_ops.__code__.co_firstlineno + 2
    remark = rf"semantics.py:{line}: aten\.atan\.default runs in PyTorch"
    with pytest.warns(tc.CompileWarning, match=remark):
        check_against_eager(device, call_unsupported_ops, x, fallback=True)
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=remark):
        compile_for(device, call_unsupported_ops)(x)


def test_op_that_the_compiler_rejects_runs_in_pytorch(device):
    def multiply(x):
        return ((x + 1).relu() @ x.T * 2).neg() - 1

    x = torch.randint(3, (8, 16)).half()
    with pytest.warns(
        tc.CompileWarning,
        match=r"^.*aten\.mm\.default runs in PyTorch: the compiler rejected it.*$",
    ):
        check_against_eager(
            device, multiply, x, fallback=True, schedule=tc.Schedule(tile=(512, 512, 64))
        )


def test_dynamic_sizes_and_numbers_compile_once(device, tmp_path):
    def compute(x, w, factor, shift):
        y = F.linear(x, w).relu() * factor + shift
        return y[:, 1:].mean(1), y.flatten(0, 1)[::2] + x.shape[0]

    compiled = compile_for(device, compute, dynamic=True, dump_directory=tmp_path)
    w = torch.randint(-2, 3, (16, 24), device=device).half()
    for call_index, (batch, length) in enumerate([(2, 5), (3, 70), (7, 4)]):
        x = torch.randint(-2, 3, (batch, length, 24), device=device).half()
        arguments = x, w, 0.5 + call_index, 3 - 4 * call_index
        with torch.compiler.set_stance("fail_on_recompile" if call_index else "default"):
            assert_same_results(compiled(*arguments), compute(*arguments))
    assert len(list(tmp_path.iterdir())) == 1


def test_cross_entropy_saves_only_its_logits(device):
    def compute_loss(x, w, target):
        return F.cross_entropy(F.linear(x, w).float().view(-1, len(w)), target)

    def record_size(tensor):
        saved_sizes.append(tensor.nbytes)
        return tensor

    x, w = (torch.randn(shape, device=device).bfloat16() for shape in [(2, 20, 16), (300, 16)])
    target, saved_sizes = torch.randint(300, (40,), device=device), []
    with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
        loss = compile_for(device, compute_loss)(x, w.requires_grad_(), target)
    assert max(saved_sizes) == 40 * 300 * x.itemsize
    assert_same_results(loss, compute_loss(x, w, target))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("batch_shape", [(), (9,)])
@pytest.mark.parametrize("has_weight", [False, True])
def test_cross_entropy_gradient(device, reduction, batch_shape, has_weight):
    def compute_loss(x):
        return F.cross_entropy(x, target, weight, ignore_index=3, reduction=reduction).sum()

    x = torch.randn(*batch_shape, 20, device=device, requires_grad=True)
    target = torch.arange(9, device=device) if batch_shape else torch.tensor(5, device=device)
    weight = torch.rand(20, device=device) if has_weight else None
    losses = [function(x) for function in (compile_for(device, compute_loss), compute_loss)]
    assert_same_results(*([loss, torch.autograd.grad(loss, x)] for loss in losses))


def test_warm_call_runs_no_python_of_the_runtime(device, monkeypatch):
    compiled, x = (
        compile_for(device, lambda x: (x.T + 1, x.sum())),
        torch.randn(4, 8, device=device),
    )
    expected = compiled(x)
    monkeypatch.delattr(tc._runtime.dispatch, "run_call")
    assert_same_results(compiled(x), expected)


def test_graph_without_tensor_inputs(device):
    check_against_eager(device, lambda: torch.arange(2, 20, 3, device=device) * 2)


def test_loaded_function_is_a_graph_break(device, tmp_path):
    x = torch.randn(4, 8, device=device)
    compile_for(device, lambda x: x.exp(), dump_directory=tmp_path)(x)
    exponential = tc.load(*tmp_path.iterdir())
    compiled = torch.compile(lambda x: exponential(x + 1) * 2, backend="tilecore")
    assert_same_results(compiled(x), (x + 1).exp() * 2)
    with pytest.raises(RuntimeError, match="has no gradient"):
        exponential(x.requires_grad_())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mode": "fastest"}, "mode must be one of"),
        ({"options": {"taget": "sm_90a"}}, "an option must be one of .* not 'taget'"),
        ({"options": {"target": "sm_1"}}, "target must be one of"),
        ({"options": {"fallback": "no"}}, "fallback must be True or False"),
    ],
)
def test_invalid_options(keywords, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        torch.compile(lambda x: x + 1, backend="tilecore", **keywords)(torch.ones(2))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA graphs require a GPU")
def test_cuda_graphs():
    torch.compiler.reset()
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8))
    model = model.to("cuda", torch.bfloat16)
    graphed = torch.compile(model, backend="tilecore", mode="reduce-overhead")
    plain = torch.compile(model, backend="tilecore")
    for _ in range(4):
        x, results = torch.randn(16, 64, device="cuda").bfloat16(), []
        for compiled in (graphed, plain):
            y = compiled(x)
            gradients = torch.autograd.grad(y.square().sum(), list(model.parameters()))
            results.append([tensor.detach().clone() for tensor in (y, *gradients)])
            with torch.no_grad():
                results[-1].append(compiled(x).clone())
        assert_same_results(*results)
    manager = torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False)
    assert any(manager.roots.values())
