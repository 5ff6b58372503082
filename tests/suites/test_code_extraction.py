"""Finding the program in a response."""

import pytest

from judgeline.suites.functional.program import code_in

ADD = "def add(a, b):\n    return a + b"


@pytest.mark.parametrize(
    "response",
    [
        ADD,
        f"Here it is:\n```python\n{ADD}\n```\nIt adds.",
        f"```\n{ADD}\n```",
        f"~~~Python3\n{ADD}\n~~~",
        f"```py\n{ADD}",
        f"{ADD}\n```",
        f"{ADD}\n```\nIt adds. Try:\n```python\nadd(1, 2)\n```",
        f"Here it is: ```python\n{ADD}\n```\nIt adds.",
        f"```python\n{ADD}```\nIt adds.",
        f"```python\n{ADD}```",
        f"    \n```python\n{ADD}\n```",
        f"```python\n{ADD}\n```\n```\nclass of the result: int\n```",
        f"```python\r\n{ADD}\r\n```\r\n",
        f"```sh\npip install add\n```\n```python\n{ADD}\n```",
        f"```python\n{ADD}\n```\nUse it so:\n```python\nfrom mine import add\nadd(1, 2)\n```",
        "1. Write this:\n   ```python\n   def add(a, b):\n       return a + b\n   ```",
    ],
)
def test_the_definition_is_taken_from_what_surrounds_it(response):
    assert code_in(response) == ADD


def test_blocks_of_imports_and_helpers_are_joined_in_order():
    blocks = ["import math", "def helper(): ...", ADD]
    response = "\nThen:\n".join(f"```python\n{block}\n```" for block in blocks)

    assert code_in(response) == "\n".join(blocks)


def test_a_block_is_left_out_if_the_tests_need_nothing_that_it_defines():
    wanted = ["def add(a, b): return plus(a, b)", "def plus(a, b): return a + b"]
    demonstration = "from mine import add\ndef main(): print(add(1, 2))\nmain()"
    response = "\n".join(f"```python\n{block}\n```" for block in [*wanted, demonstration])

    assert code_in(response, "assert add(1, 2) == 3") == "\n".join(wanted)


def test_a_block_that_is_left_out_still_gives_the_imports_that_the_code_uses():
    area = "def area(r): return math.pi * r * r"
    blocks = ["import math\nimport pytest\ndef rough(r): return 3 * r * r", area]
    response = "\n".join(f"```python\n{block}\n```" for block in blocks)

    assert code_in(response, "assert area(0) == 0") == f"import math\n{area}"


def test_a_bare_body_ends_where_the_model_closes_a_fence():
    assert code_in("    return a + b\n```\nThis adds them.") == "    return a + b"


def test_a_fence_in_a_docstring_does_not_end_the_code():
    code = 'def f():\n    """\n    ```\n    f()\n    ```\n    """\n    return 1'

    assert code_in(f"```python\n{code}\n```") == code
