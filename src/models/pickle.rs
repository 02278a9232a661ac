//! Reading the data of a Python pickle, as far as PyTorch's checkpoints need it.
//!
//! Nothing is imported or called. Where the pickle asks for a call, the result is a record of it.

use std::collections::HashMap;
use std::rc::Rc;

use crate::error::{Error, Result};

/// Deeper values are dropped, so that neither reading nor freeing them can overflow the stack.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Int(i64),
    Text(Rc<str>),
    /// A name in a module, as `module.name`.
    Global(Rc<str>),
    Group(Rc<Group>),
    /// Anything that a checkpoint's tensors do not depend on.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub kind: Kind,
    pub items: Vec<Object>,
    depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A tuple or a list.
    Sequence,
    /// Keys and values in turn.
    Dictionary,
    /// A function and its tuple of arguments.
    Call,
    /// The one item names something outside the pickle.
    Persistent,
}

impl Object {
    /// The items, if this is a group of that `kind`.
    pub fn items(&self, kind: Kind) -> Option<&[Object]> {
        match self {
            Self::Group(group) if group.kind == kind => Some(&group.items),
            _ => None,
        }
    }

    fn group(kind: Kind, items: Vec<Object>) -> Self {
        let mut group = Self::Group(Rc::new(Group { kind, items: Vec::new(), depth: 1 }));
        group.extend(items);
        group
    }

    fn extend(&mut self, items: Vec<Object>) {
        let Self::Group(group) = self else { return };
        let group = Rc::make_mut(group);
        for item in items {
            let depth = if let Self::Group(inner) = &item { inner.depth + 1 } else { 1 };
            group.depth = group.depth.max(depth.min(MAX_DEPTH));
            group.items.push(if depth <= MAX_DEPTH { item } else { Self::Other });
        }
    }
}

struct Machine<'a, 'b> {
    bytes: &'b mut &'a [u8],
    stack: Vec<Object>,
    marks: Vec<usize>,
    memo: HashMap<usize, Object>,
}

/// Reads the pickle at the start of `bytes`, and moves them past it.
pub fn read(bytes: &mut &[u8]) -> Result<Object> {
    let mut machine = Machine { bytes, stack: Vec::new(), marks: Vec::new(), memo: HashMap::new() };
    machine.run().ok_or_else(|| Error::model("its pickle is cut off, or holds more than data"))
}

impl<'a> Machine<'a, '_> {
    /// The opcodes are those of Python's `pickletools`, for protocols 2 to 4.
    fn run(&mut self) -> Option<Object> {
        loop {
            let made = match self.take(1)?[0] {
                b'.' => return self.stack.pop(),
                b'N' | 0x88 | 0x89 => Object::Other,
                b'G' => self.take(8).map(|_| Object::Other)?,
                b'K' => Object::Int(self.number(1)? as i64),
                b'M' => Object::Int(self.number(2)? as i64),
                b'J' => Object::Int((self.number(4)? as i32).into()),
                0x8a => match self.counted(1)? {
                    bytes @ [.., 0..0x80] if bytes.len() <= 8 => {
                        Object::Int(little_endian(bytes) as i64)
                    }
                    _ => Object::Other,
                },
                b'X' | b'T' => Object::Text(String::from_utf8_lossy(self.counted(4)?).into()),
                0x8c | b'U' => Object::Text(String::from_utf8_lossy(self.counted(1)?).into()),
                b'B' => self.counted(4).map(|_| Object::Other)?,
                b'C' => self.counted(1).map(|_| Object::Other)?,
                b'c' => Object::Global(format!("{}.{}", self.line()?, self.line()?).into()),
                0x93 => match &self.pop(2)?[..] {
                    [Object::Text(module), Object::Text(name)] => {
                        Object::Global(format!("{module}.{name}").into())
                    }
                    _ => return None,
                },
                b')' | b']' => Object::group(Kind::Sequence, Vec::new()),
                b'}' => Object::group(Kind::Dictionary, Vec::new()),
                b't' => Object::group(Kind::Sequence, self.pop_to_mark()?),
                opcode @ 0x85..=0x87 => {
                    Object::group(Kind::Sequence, self.pop(usize::from(opcode - 0x84))?)
                }
                b'Q' => Object::group(Kind::Persistent, self.pop(1)?),
                b'R' | 0x81 => match self.pop(2)? {
                    call if call[0] == Object::Global("collections.OrderedDict".into()) => {
                        Object::group(Kind::Dictionary, Vec::new())
                    }
                    call => Object::group(Kind::Call, call),
                },
                b'h' => self.number(1).and_then(|key| self.memo.get(&key).cloned())?,
                b'j' => self.number(4).and_then(|key| self.memo.get(&key).cloned())?,
                opcode => {
                    self.rearrange(opcode)?;
                    continue;
                }
            };
            self.stack.push(made);
        }
    }

    /// The opcodes that make no new object.
    fn rearrange(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            b'(' => self.marks.push(self.stack.len()),
            b'b' => drop(self.pop(1)?),
            b'q' | b'r' | 0x94 => {
                let key = match opcode {
                    b'q' => self.number(1)?,
                    b'r' => self.number(4)?,
                    _ => self.memo.len(),
                };
                self.memo.insert(key, self.stack.last()?.clone());
            }
            b'a' | b's' | b'e' | b'u' => {
                let items = match opcode {
                    b'a' => self.pop(1)?,
                    b's' => self.pop(2)?,
                    _ => self.pop_to_mark()?,
                };
                self.stack.last_mut()?.extend(items);
            }
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.bytes.split_off(..len)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        self.take(width).map(|bytes| little_endian(bytes) as usize)
    }

    /// The bytes that follow their number, which is `width` wide.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.number(width).and_then(|len| self.take(len))
    }

    fn line(&mut self) -> Option<&'a str> {
        let len = self.bytes.iter().position(|&byte| byte == b'\n')?;
        str::from_utf8(&self.take(len + 1)?[..len]).ok()
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Object>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Object>> {
        let count = self.stack.len().checked_sub(self.marks.pop()?)?;
        self.pop(count)
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_only_recorded() {
        // `pickle.dumps({"a": 70000, "b": X()}, 2)`, where X reduces to `os.system("ls")`.
        let pickle = b"\x80\x02}q\x00(X\x01\x00\x00\x00aq\x01Jp\x11\x01\x00X\x01\x00\x00\x00bq\x02cposix\nsystem\nq\x03X\x02\x00\x00\x00lsq\x04\x85q\x05Rq\x06u.";
        let found = read(&mut &pickle[..]).unwrap();
        let items = found.items(Kind::Dictionary).unwrap();
        assert_eq!(items[..2], [Object::Text("a".into()), Object::Int(70_000)]);
        assert_eq!(items[3].items(Kind::Call).unwrap()[0], Object::Global("posix.system".into()));
        assert!((0..pickle.len()).all(|len| read(&mut &pickle[..len]).is_err()));
    }

    #[test]
    fn endless_nesting_is_cut_short() {
        let pickle = [&b"N"[..], &[0x85; 1_000_000], b"."].concat();
        assert!(read(&mut &pickle[..]).is_ok());
    }
}
