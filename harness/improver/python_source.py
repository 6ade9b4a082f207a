"""Reading a model's Python, and fitting it into a file that is too long for the model to write out."""

import ast
import re


def main_function(code: str) -> str | None:
    """The public function that no other calls; helpers are the ones that are called."""
    names: list[str] = re.findall(r"^def ([a-z]\w*)\(", code, re.MULTILINE)
    uncalled = [name for name in names if not re.search(rf"^[ \t]+.*\b{name}\(", code, re.MULTILINE)]
    return next(iter(uncalled or names), None)


def without_examples(code: str, name: str) -> str:
    """Models like to end by calling the function on the requests that they were shown."""
    try:
        ends = [node.end_lineno for node in ast.parse(code).body if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError):
        return code  # The build says what is wrong with it.
    lines = code.splitlines(keepends=True)
    return "".join(lines[: ends[-1]]) if ends and f"{name}(" in "".join(lines[ends[-1] :]) else code


def outline(source: str) -> str:
    """Without the bodies of its functions."""
    module = ast.parse(source)
    for node in module.body:
        if isinstance(node, ast.FunctionDef):
            node.body = [*node.body[: bool(ast.get_docstring(node))], ast.Expr(ast.Constant(...))]
    return ast.unparse(module) + "\n"


def splice(source: str, code: str) -> str:
    """Each definition in `code` replaces the one of its name. New ones and imports go before the first of those."""
    try:
        given = ast.parse(code).body
    except SyntaxError as error:
        raise ValueError(f"Line {error.lineno} is not valid Python. Leave out any prose.") from error
    old = {name: node for node in ast.parse(source).body if (name := _name(node))}
    lines, new_lines = source.splitlines(keepends=True), code.splitlines(keepends=True)
    replaced = {name: node for node in given if (name := _name(node)) in old}
    if not replaced:
        raise ValueError(
            "That replaces nothing. Give a function or a constant under the name that it has now."
        )
    added = [
        node for node in given if _name(node) not in old and (_name(node) or _is_new_import(node, source))
    ]
    from_the_end = sorted(replaced, key=lambda name: -old[name].lineno)
    for name in from_the_end:
        lines[_span(old[name])] = new_lines[_span(replaced[name])]
    first = _span(old[from_the_end[-1]]).start
    lines[first:first] = ["".join(new_lines[_span(node)]) + "\n\n" for node in added]
    return "".join(lines)


def _name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _is_new_import(node: ast.stmt, source: str) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom) and ast.unparse(node) not in source.splitlines()


def _span(node: ast.stmt) -> slice:
    return slice(
        min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]) - 1, node.end_lineno
    )
