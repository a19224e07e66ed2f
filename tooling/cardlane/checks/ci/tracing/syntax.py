"""Build the tree of a shell script from its tokens. Any text gives a tree; what isn't understood is passed over."""

from dataclasses import dataclass

from cardlane.checks.ci.shell_lexer import Operator, PastLimitError, Word, split_tokens

DEEPEST_BLOCK = 40

_SEPARATORS = ("\n", ";", "&")


@dataclass
class Simple:
    words: list[Word]


@dataclass
class Block:
    nodes: list["Node"]


@dataclass
class Subshell:
    body: "Node"
    is_background: bool = False


@dataclass
class Pipeline:
    nodes: list["Node"]
    is_negated: bool


@dataclass
class Chain:
    """Commands with `&&` or `||` between them."""

    first: "Node"
    # Each has the operator before it.
    rest: list[tuple[str, "Node"]]


@dataclass
class If:
    condition: Block
    then: Block
    otherwise: "Node"


@dataclass
class For:
    name: str
    values: list[Word]
    body: Block


@dataclass
class While:
    condition: "Node"
    body: Block
    # The word after `done <`.
    input: Word | None = None


@dataclass
class Case:
    subject: list[Word]
    # The patterns of each branch, and its commands.
    branches: list[tuple[list[Word], Block]]


@dataclass
class Function:
    name: str
    body: "Node"


Node = Simple | Block | Subshell | Pipeline | Chain | If | For | While | Case | Function


def parse_tree(script: str) -> Block:
    """Return the commands of a script. Raise `PastLimitError` if they are nested too deeply."""
    return _Parser(split_tokens(script)).read_block()


class _Parser:
    def __init__(self, tokens: list[Word]) -> None:
        # The next token is the last one.
        self._tokens = tokens[::-1]
        self._depth = 0

    def read_block(self, *enders: str) -> Block:
        """Read commands up to one of these keywords or operators, which is left for the caller."""
        nodes: list[Node] = []
        while self._tokens and not self._is_at(*enders):
            if isinstance(self._tokens[-1], Operator) and not self._is_at("("):
                self._tokens.pop()
                continue
            node = self._read_chain()
            if self._take("&"):
                node = Subshell(node, is_background=True)
            nodes.append(node)
        return Block(nodes)

    def _is_at(self, *texts: str) -> bool:
        return bool(self._tokens) and self._tokens[-1].text in texts and not self._tokens[-1].is_quoted

    def _take(self, *texts: str) -> str:
        if self._is_at(*texts):
            return self._tokens.pop().text
        return ""

    def _skip(self, *texts: str) -> None:
        while self._is_at(*texts):
            self._tokens.pop()

    def _read_words(self) -> list[Word]:
        words = []
        while self._tokens and not isinstance(self._tokens[-1], Operator):
            words.append(self._tokens.pop())
        return words

    def _read_up_to(self, ender: str) -> Block:
        block = self.read_block(ender)
        self._take(ender)
        return block

    def _read_chain(self) -> Node:
        chain = Chain(self._read_pipeline(), [])
        while self._is_at("&&", "||"):
            operator = self._tokens.pop().text
            self._skip("\n")
            chain.rest.append((operator, self._read_pipeline()))
        if chain.rest:
            return chain
        return chain.first

    def _read_pipeline(self) -> Node:
        is_negated = bool(self._take("!"))
        nodes = [self._read_command()]
        while self._take("|"):
            self._skip("&", "\n")
            nodes.append(self._read_command())
        if is_negated or len(nodes) > 1:
            return Pipeline(nodes, is_negated)
        return nodes[0]

    def _read_command(self) -> Node:
        self._depth += 1
        if self._depth > DEEPEST_BLOCK:
            raise PastLimitError(f"nests commands deeper than the limit of {DEEPEST_BLOCK} levels")
        node = self._read_compound()
        if node is None:
            node = self._read_simple()
        while self._tokens and self._tokens[-1].is_redirected:
            word = self._tokens.pop()
            if word.is_input and isinstance(node, While):
                node.input = word
        self._depth -= 1
        return node

    def _read_compound(self) -> Node | None:
        if self._take("("):
            return Subshell(self._read_up_to(")"))
        if self._take("{"):
            return self._read_up_to("}")
        if self._take("if"):
            return self._read_if()
        if self._take("for"):
            return self._read_for()
        if self._take("while"):
            return While(self._read_up_to("do"), self._read_up_to("done"))
        if self._take("until"):
            return While(Pipeline([self._read_up_to("do")], is_negated=True), self._read_up_to("done"))
        if self._take("case"):
            return self._read_case()
        if self._take("function") and self._tokens:
            return self._read_function(self._tokens.pop().text)
        return None

    def _read_simple(self) -> Node:
        if self._is_at("[["):
            return self._read_double_brackets()
        words = self._read_words()
        if len(words) == 1 and [token.text for token in self._tokens[-2:]] == [")", "("]:
            return self._read_function(words[0].text)
        return Simple(words)

    def _read_double_brackets(self) -> Simple:
        """Read `[[ ... ]]`, in which an operator is only a word."""
        words = []
        while self._tokens:
            words.append(self._tokens.pop())
            if words[-1].text == "]]":
                break
        return Simple([word for word in words if word.text != "\n"])

    def _read_function(self, name: str) -> Function:
        if self._take("("):
            self._take(")")
        self._skip("\n")
        return Function(name, self._read_command())

    def _read_if(self) -> If:
        condition = self._read_up_to("then")
        then = self.read_block("elif", "else", "fi")
        keyword = self._take("elif", "else", "fi")
        if keyword == "elif":
            return If(condition, then, self._read_if())
        if keyword == "else":
            return If(condition, then, self._read_up_to("fi"))
        return If(condition, then, Block([]))

    def _read_for(self) -> For:
        head = self._read_words()
        self._skip(*_SEPARATORS)
        self._take("do")
        body = self._read_up_to("done")
        if len(head) > 1 and head[1].text == "in":
            return For(head[0].text, head[2:], body)
        # The head is arithmetic, or the loop takes the script's arguments.
        if head and head[0].text.isidentifier():
            return For(head[0].text, [Word("$@", head[0].line, is_quoted=True)], body)
        return For("_", head[:1], body)

    def _read_case(self) -> Case:
        case = Case([], [])
        while self._tokens and not self._take("in"):
            case.subject.append(self._tokens.pop())
        self._skip(*_SEPARATORS)
        while self._tokens and not self._take("esac"):
            patterns = []
            while self._tokens and not self._take(")"):
                token = self._tokens.pop()
                if not isinstance(token, Operator):
                    patterns.append(token)
            case.branches.append((patterns, self.read_block(";;", "esac")))
            self._skip(";;", *_SEPARATORS)
        return case
