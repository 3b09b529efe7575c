import csv
import json

from tests.support.onnx_networks import RED_AND_GREEN_WEIGHTS, write_linear_network


def test_evaluate_applies_conditions_to_an_external_onnx_file(run_cli, synthetic_samples, tmp_path):
    manifest, output_directory = tmp_path / "list.txt", tmp_path / "out"
    rows = [
        f"{sample.path},{sample.label.value}\n" for sample in synthetic_samples[:3] + synthetic_samples[-3:]
    ]
    manifest.write_text("".join(["path,label\n", *rows]))
    model = write_linear_network(tmp_path / "external.onnx", RED_AND_GREEN_WEIGHTS)
    command = ["evaluate", model, manifest, "--dataset", "manifest", "--option", "pixels=0..1"]
    assert "output: is required: one of logits, probabilities" in run_cli(*command).err
    conditions = ["--condition", "greyscale", "--condition", "jpeg32", "--condition", "matched"]
    assert run_cli(*command, "--option", "output=logits", *conditions, "--out", output_directory).status == 0
    results = json.loads((output_directory / "metrics.json").read_text())["test_sets"]["list"]
    assert list(results) == ["original", "greyscale", "jpeg32", "matched"]
    with (output_directory / "scores.csv").open() as file:
        score_rows = list(csv.DictReader(file))
    # Red minus green is above 0 in a face, and 0 in grey.
    assert {float(row["score"]) for row in score_rows if row["condition"] == "greyscale"} == {0.5}
    assert all(float(row["score"]) > 0.5 for row in score_rows if row["condition"] == "original")
