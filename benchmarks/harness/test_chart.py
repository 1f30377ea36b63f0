"""What the chart shows."""

import unittest
from xml.etree import ElementTree

from . import chart
from .results import CPU, Results
from .targets import MIO, TOKIO


class Chart(unittest.TestCase):
    def test_it_labels_each_bar_with_its_ratio_and_keeps_the_machine_as_text(self) -> None:
        rounds = {
            "echo": {MIO: [{CPU: 80.0}], TOKIO: [{CPU: 100.0}]},
            "ping": {MIO: [{CPU: 80.0}]},
        }
        svg = ElementTree.fromstring(chart.render(Results("<a & b>", rounds)))
        texts = [element.text for element in svg if element.tag.endswith("text")]
        self.assertIn("<a & b>", texts)
        self.assertEqual(texts[-3:], ["echo", "0.80", "1.00"])
        self.assertNotIn("ping", texts)
