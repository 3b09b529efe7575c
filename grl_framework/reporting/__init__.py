"""Tables, charts, HTML reports and exports of evaluation results."""
