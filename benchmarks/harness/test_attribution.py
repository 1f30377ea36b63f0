import unittest
from pathlib import Path

from .attribution import parse

_DUMP = """\
summary: 1000
ob=/server
fn=a
0x10 5
cob=/libc.so
cfn=clock
calls=2 0x20
0x11 40
cfn=b
calls=1 0x20
0x12 7
fn=b
0x20 7
ob=/libc.so
fn=clock
0x20 40
"""


class AttributionTest(unittest.TestCase):
    def test_callees_count_once_and_libraries_keep_their_addresses(self) -> None:
        profile = parse(_DUMP.splitlines(), Path("/server"))
        self.assertEqual(profile.total, 1000)
        self.assertEqual(profile.cost_of({0x10, 0x11, 0x12}, with_callees=False), 5)
        self.assertEqual(profile.cost_of({0x10, 0x11, 0x12}, with_callees=True), 52)
        self.assertEqual(profile.cost_of({0x10, 0x11, 0x12, 0x20}, with_callees=True), 52)
