import irnb
from tests.debug.inspection.programs import NORM, norm_inputs


def test_static_forms_keep_the_users_text_as_text():
    text = NORM.replace("@main", '@"<img src=x>"').replace(
        "%more, %more : tensor<8x16xf16>", "%more, %more : tensor<8x16xf16> // <img>"
    )
    run = irnb.inspect(irnb.parse(text), *norm_inputs(400))
    for shown in (run, run.precision()):
        bundle = shown._repr_mimebundle_()
        assert "<img" not in bundle["text/html"] and "<svg" in bundle["text/html"]
        assert bundle["text/plain"] == str(shown)
    assert "text:8:" in str(run)


def test_a_run_without_dispatches():
    run = irnb.inspect(irnb.parse("func.func @f(%a: f32) -> f32 { return %a : f32 }"), 1.0)
    assert "0 dispatches" in run._repr_mimebundle_()["text/html"]
    assert "No dispatch" in run.precision()._repr_mimebundle_()["text/html"]
