//! Bounds how deeply a VRL program nests. The vrl crate recurses to compile, run and drop one, and
//! a stack overflow cannot be caught: it would end the process and every job in it.

use std::thread;

use logferry_runtime::catch_panic;
use vrl::parser::ast::{
    Assignment, AssignmentTarget, Container, Expr, FunctionCall, Node, Op, Predicate, Query,
    QueryTarget, RootExpr, Unary,
};

const SOURCE_BYTES_MAX: usize = 256 << 10;
/// Running this many levels fits an ordinary thread's stack.
const LEVELS_MAX: usize = 256;
/// The time to compile doubles with each.
const CALLS_MAX: usize = 16;
/// Enough to drop a tree with a level for each byte of source. Only what is used takes memory.
pub const COMPILER_STACK_BYTES: usize = 256 << 20;

/// Runs `compile` on a stack that has room for it, if `source` is within the limits.
pub(super) fn compile_within_limits<T: Send>(
    source: &str,
    compile: impl FnOnce() -> Result<T, String> + Send,
) -> Result<T, String> {
    if source.len() > SOURCE_BYTES_MAX {
        return Err("the VRL program is longer than 256 KiB; split it into several steps".into());
    }
    let checked = || match depth(source) {
        Depth { levels: ..=LEVELS_MAX, calls: ..=CALLS_MAX } => compile(),
        Depth { levels: ..=LEVELS_MAX, .. } => Err(format!(
            "the VRL program has more than {CALLS_MAX} calls within one another; keep a result in a variable"
        )),
        _ => Err(format!(
            "the VRL program nests more than {LEVELS_MAX} levels, counting each operator, \
             `else if` and part of a path; split it into several statements"
        )),
    };
    thread::scope(|scope| {
        let big_stack = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
        let compiling = big_stack.spawn_scoped(scope, || catch_panic(checked));
        let compiling = compiling.map_err(|error| format!("cannot start the compiler: {error}"))?;
        compiling.join().ok().flatten().unwrap_or_else(|| Err("it cannot be compiled".into()))
    })
}

#[derive(Clone, Copy, Default)]
struct Depth {
    levels: usize,
    /// Those of the levels that are function calls.
    calls: usize,
}

/// Zero for a source that does not parse, so that the compiler reports the syntax error.
fn depth(source: &str) -> Depth {
    let roots = vrl::parser::parse(source).into_iter().flatten();
    let roots = roots.filter_map(|root| match root.into_inner() {
        RootExpr::Expr(expr) => Some((expr, Depth::default())),
        RootExpr::Error(_) => None,
    });
    let (mut waiting, mut deepest) = (Vec::from_iter(roots), Depth::default());
    while let Some((expr, around)) = waiting.pop() {
        let mut parts = Parts::default();
        parts.add(expr.into_inner());
        let here =
            Depth { levels: around.levels + 1, calls: around.calls + usize::from(parts.is_call) };
        deepest.levels = deepest.levels.max(here.levels + parts.path_length);
        deepest.calls = deepest.calls.max(here.calls);
        waiting.extend(parts.inner.into_iter().map(|inner| (inner, here)));
    }
    deepest
}

/// What lies directly within one expression.
#[derive(Default)]
struct Parts {
    inner: Vec<Node<Expr>>,
    path_length: usize,
    is_call: bool,
}

impl Parts {
    fn add(&mut self, expr: Expr) {
        match expr {
            Expr::Literal(_) | Expr::Variable(_) | Expr::Break(_) => {}
            Expr::Container(container) => self.add_container(container.into_inner()),
            Expr::Query(query) => self.add_query(query.into_inner()),
            Expr::FunctionCall(call) => self.add_call(call.into_inner()),
            Expr::Abort(abort) => self.inner.extend(abort.into_inner().message.map(|it| *it)),
            Expr::Return(exit) => self.inner.push(*exit.into_inner().expr),
            Expr::Unary(unary) => {
                let Unary::Not(not) = unary.into_inner();
                self.inner.push(*not.into_inner().take().1);
            }
            Expr::Op(op) => {
                let Op(left, _, right) = op.into_inner();
                self.inner.extend([*left, *right]);
            }
            Expr::IfStatement(statement) => {
                let statement = statement.into_inner();
                match statement.predicate.into_inner() {
                    Predicate::One(one) => self.inner.push(*one),
                    Predicate::Many(many) => self.inner.extend(many),
                }
                let blocks = [statement.if_node].into_iter().chain(statement.else_node);
                self.inner.extend(blocks.flat_map(Node::into_inner));
            }
            Expr::Assignment(assignment) => {
                let (targets, expr) = match assignment.into_inner() {
                    Assignment::Single { target, expr, .. } => (vec![target], expr),
                    Assignment::Infallible { ok, err, expr, .. } => (vec![ok, err], expr),
                };
                targets.into_iter().for_each(|target| self.add_target(target.into_inner()));
                self.inner.push(*expr);
            }
        }
    }

    fn add_target(&mut self, target: AssignmentTarget) {
        let path = match target {
            AssignmentTarget::Noop => None,
            AssignmentTarget::Query(query) => return self.add_query(query),
            AssignmentTarget::Internal(_, path) => path,
            AssignmentTarget::External(path) => path.map(|it| it.path),
        };
        self.path_length += path.map_or(0, |path| path.segments.len());
    }

    fn add_query(&mut self, Query { target, path }: Query) {
        self.path_length += path.segments.len();
        match target.into_inner() {
            QueryTarget::Internal(_) | QueryTarget::External(_) => {}
            QueryTarget::FunctionCall(call) => self.add_call(call),
            QueryTarget::Container(container) => self.add_container(container),
        }
    }

    fn add_call(&mut self, FunctionCall { arguments, closure, .. }: FunctionCall) {
        self.is_call = true;
        self.inner.extend(arguments.into_iter().map(|argument| argument.into_inner().expr));
        self.inner.extend(closure.into_iter().flat_map(|it| it.into_inner().block.into_inner()));
    }

    fn add_container(&mut self, container: Container) {
        match container {
            Container::Group(group) => self.inner.push(group.into_inner().0),
            Container::Block(block) => self.inner.extend(block.into_inner()),
            Container::Array(array) => self.inner.extend(array.into_inner()),
            Container::Object(object) => {
                self.inner.extend(object.into_inner().into_iter().map(|(_, value)| value));
            }
        }
    }
}
