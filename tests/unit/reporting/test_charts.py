from grl_framework.reporting.charts import plot_training_charts


def test_plot_training_charts_shows_only_losses_in_loss_chart():
    log = [
        {"step": 1, "total": 1.0, "kl": 0.5, "gradient_norm": 9.0, "learning_rate": 0.1},
        {"step": 1, "validation_eer": 0.2, "validation_worst_eer": 0.3, "validation_auc": 0.9},
    ]
    loss_chart, *other_charts = plot_training_charts(log)
    assert [name for name, _ in loss_chart.legend] == ["total", "kl"]
    assert {"Gradient norm", "Worst validation set's D-EER"} <= {chart.title for chart in other_charts}
