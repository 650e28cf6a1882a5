"""Reads as much of P4 as p4src/tna uses. A node is a tuple whose first item is its kind."""

import re

_TOKEN = re.compile(
    r'"[^"]*"|\w+|&&&|\|[+-]\||&&|\|\||<<|<=|>=|==|!=|\+\+|\.\.|>(?=>)>?(?= )|\S', re.ASCII
)
_NUMBER = re.compile(r"(?:(\d+)w)?(0x[0-9A-Fa-f]+|\d+)")
_LOOSEST_FIRST = ("&&& ..", "||", "&&", "== !=", "< > <= >=", "|", "^", "&", "<< >>")
_LOOSEST_FIRST += ("+ - ++ |+| |-|", "* / %")
_BINDING = {op: rank for rank, ops in enumerate(_LOOSEST_FIRST, 1) for op in ops.split()}
_GENERIC_METHODS = ("lookahead", "emit")


class Reader:
    def __init__(self, text):
        self.tokens, self.at = [*_TOKEN.findall(text), None, None], 0

    def peek(self, ahead=0):
        return self.tokens[self.at + ahead]

    def next(self):
        self.at += 1
        return self.tokens[self.at - 1]

    def take(self, token):
        if token == ">" and self.peek() == ">>":
            self.tokens[self.at] = ">"
            return True
        found = self.peek() == token
        self.at += found
        return found

    def expect(self, token):
        assert self.take(token), f"no {token} at: {self.tokens[self.at - 8 : self.at + 8]}"

    def until(self, closer, item, separator=None):
        items = []
        while not self.take(closer):
            items.append(item())
            self.take(separator or "")
        return items

    def within(self, opener, closer, item, separator=None):
        self.expect(opener)
        return self.until(closer, item, separator)

    def annotations(self):
        found = {}
        while self.take("@"):
            name = self.next()
            found[name] = self.until(")", self.next) if self.take("(") else []
        return found

    def type(self):
        name = self.next()
        if name in ("bit", "int", "varbit"):
            return name, self.within("<", ">", self.primary)[0]
        return "named", name, self.until(">", self.type, ",") if self.take("<") else []

    def typed_name(self):
        direction = self.next() if self.peek() in ("in", "out", "inout") else None
        return direction, self.type(), self.next()

    def parameters(self):
        return self.within("(", ")", self.typed_name, ",")

    def program(self):
        return self.until(None, self.declaration, ";")

    def declaration(self):
        self.annotations()
        if self.take("typedef"):
            return "typedef", self.type(), self.next()
        if self.peek() in ("header", "struct"):
            return self.next(), self.next(), self.within("{", "}", self.typed_name, ";")
        if self.peek() in ("parser", "control"):
            kind, name, parameters = self.next(), self.next(), self.parameters()
            return kind, name, parameters, self.within("{", "}", self.declaration, ";")
        if self.take("action"):
            return "action", self.next(), self.parameters(), self.statement()
        if self.take("table"):
            return "table", self.next(), dict(self.within("{", "}", self.table_property, ";"))
        if self.take("state"):
            return "state", self.next(), self.statement()
        if self.take("apply"):
            return "apply", self.statement()
        constant, declared = self.take("const"), self.type()
        if self.peek() == "(":
            arguments, name, method = self.arguments(), self.next(), None
            if self.take("="):
                for token in ("{", "void", "apply"):
                    self.expect(token)
                method = self.parameters(), self.statement()
                self.expect("}")
            return "instance", declared, arguments, name, method
        name, value = self.next(), self.expression() if self.take("=") else None
        return "const" if constant else "variable", declared, name, value

    def table_property(self):
        self.take("const")
        name = self.next()
        self.expect("=")
        item = {"key": self.key, "actions": self.listed_action, "entries": self.case}.get(name)
        return name, self.within("{", "}", item, ";") if item else self.expression()

    def key(self):
        value = self.expression()
        self.expect(":")
        return value, self.next(), "".join(self.annotations().get("name", "")).strip('"')

    def listed_action(self):
        self.annotations()
        return self.next()

    def case(self):
        keys = self.expression()
        self.expect(":")
        return keys[1] if keys[0] == "tuple" else [keys], self.expression()

    def switch_case(self):
        label = self.next()
        self.expect(":")
        return label, self.statement()

    def statement(self):
        if self.take("{"):
            return "block", self.until("}", self.statement)
        if self.take("if"):
            condition, then = self.arguments()[0], self.statement()
            return "if", condition, then, self.statement() if self.take("else") else ("block", [])
        if self.take("switch"):
            return "switch", self.arguments()[0], self.within("{", "}", self.switch_case)
        if self.peek() == "transition" and self.peek(1) == "select":
            self.at += 2
            return "select", self.arguments(), self.within("{", "}", self.case, ";")
        if self.take("transition"):
            found = "transition", self.next()
        elif self.peek() == "bit":
            found = self.declaration()
        else:
            left = self.expression()
            found = ("assign", left, self.expression()) if self.take("=") else ("do", left)
        self.expect(";")
        return found

    def arguments(self):
        return self.within("(", ")", self.expression, ",")

    def expression(self, floor=0):
        left = self.unary()
        while _BINDING.get(self.peek(), 0) > floor:
            op = self.next()
            left = "binary", op, left, self.expression(_BINDING[op])
        if not floor and self.take("?"):
            if_so = self.expression()
            self.expect(":")
            return "choice", left, if_so, self.expression()
        return left

    def unary(self):
        if self.peek() in ("!", "~"):
            return "unary", self.next(), self.unary()
        if (self.peek(), self.peek(1)) in (("(", "bit"), ("(", "int")):
            return "cast", self.within("(", ")", self.type)[0], self.unary()
        value = self.primary()
        while self.peek() in (".", "[", "("):
            if self.take("."):
                name = self.next()
                generic = name in _GENERIC_METHODS and self.take("<")
                value = "member", value, name, self.until(">", self.type) if generic else []
            elif self.peek() == "[":
                value = "slice", value, *self.within("[", "]", self.expression, ":")
            else:
                value = "call", value, self.arguments()
        return value

    def primary(self):
        if self.peek() == "(":
            items = self.arguments()
            return items[0] if len(items) == 1 else ("tuple", items)
        if self.take("{"):
            return "list", self.until("}", self.expression, ",")
        token = self.next()
        if number := _NUMBER.fullmatch(token):
            return "number", int(number[2], 0), number[1] and int(number[1])
        return "name", token
