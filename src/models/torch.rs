//! Where the tensors are in a file that `torch.save` wrote, in its zip format or the one before.

use std::collections::HashMap;
use std::io::Cursor;
use std::ops::Range;

use safetensors::Dtype;

use super::pickle::{self, Kind, Object};
use super::weights::Stored;
use crate::error::{Error, Result};

/// PyTorch's classes of storage.
const STORAGES: [(&str, Dtype); 10] = [
    ("torch.FloatStorage", Dtype::F32),
    ("torch.HalfStorage", Dtype::F16),
    ("torch.BFloat16Storage", Dtype::BF16),
    ("torch.DoubleStorage", Dtype::F64),
    ("torch.LongStorage", Dtype::I64),
    ("torch.IntStorage", Dtype::I32),
    ("torch.ShortStorage", Dtype::I16),
    ("torch.CharStorage", Dtype::I8),
    ("torch.ByteStorage", Dtype::U8),
    ("torch.BoolStorage", Dtype::BOOL),
];

/// A tensor, as a view of the storage with this key.
struct View {
    storage: String,
    dtype: Dtype,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

/// The tensors of the dictionary in `file`, by name. Its other values are ignored.
pub fn tensors(file: &[u8]) -> Result<Vec<(String, Stored)>> {
    let (views, storages) = if file.starts_with(b"PK") { zipped(file)? } else { legacy(file)? };
    let place = |(name, view): (String, View)| {
        let View { storage, dtype, offset, shape, strides } = view;
        let bytes = storages.get(&storage).and_then(|bytes| {
            Some(offset.checked_mul(dtype.bitsize() / 8)?.checked_add(bytes.start)?..bytes.end)
        });
        let bytes = bytes.ok_or_else(|| Error::model(format!("the data of {name} is missing")))?;
        Ok((name, Stored { dtype, shape, strides, bytes }))
    };
    match views.is_empty() {
        true => Err(Error::model("it is not a dictionary of tensors")),
        false => views.into_iter().map(place).collect(),
    }
}

/// The views, and the bytes of each storage.
type Contents = (Vec<(String, View)>, HashMap<String, Range<usize>>);

fn zipped(file: &[u8]) -> Result<Contents> {
    let mut archive = zip::ZipArchive::new(Cursor::new(file)).map_err(Error::model)?;
    let mut members = HashMap::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(Error::model)?;
        if member.compression() != zip::CompressionMethod::Stored {
            return Err(Error::model("it is compressed, which torch.save never does"));
        }
        let start = member.data_start().unwrap_or_default() as usize;
        let name = member.name().map_err(Error::model)?;
        let name = name.rsplit('/').next().unwrap_or_default();
        members.insert(name.to_owned(), start..start.saturating_add(member.size() as usize));
    }
    let pickle = members.get("data.pkl").and_then(|bytes| file.get(bytes.clone()));
    let mut pickle = pickle.ok_or_else(|| Error::model("it has no data.pkl"))?;
    Ok((views(&pickle::read(&mut pickle)?), members))
}

/// Three pickles of header, the dictionary, the keys of the storages, and then each of those after its length.
fn legacy(file: &[u8]) -> Result<Contents> {
    let mut rest = file;
    let pickles = (0..5).map(|_| pickle::read(&mut rest)).collect::<Result<Vec<_>>>()?;
    let (views, mut storages) = (views(&pickles[3]), HashMap::new());
    let widths: HashMap<&str, usize> =
        views.iter().map(|(_, view)| (&*view.storage, view.dtype.bitsize() / 8)).collect();
    for key in pickles[4].items(Kind::Sequence).unwrap_or_default() {
        let mut storage = || {
            let Object::Text(key) = key else { return None };
            let count = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?) as usize;
            let start = file.len() - rest.len();
            let len = rest.split_off(..count.checked_mul(*widths.get(&**key)?)?)?.len();
            Some((key.to_string(), start..start + len))
        };
        storages.extend([storage().ok_or_else(|| Error::model("its data is cut off"))?]);
    }
    Ok((views, storages))
}

fn views(root: &Object) -> Vec<(String, View)> {
    let entry = |pair: &[Object]| match pair {
        [Object::Text(name), value] => Some((name.to_string(), view(value)?)),
        _ => None,
    };
    root.items(Kind::Dictionary).unwrap_or_default().chunks(2).filter_map(entry).collect()
}

fn view(value: &Object) -> Option<View> {
    let [Object::Global(function), arguments] = value.items(Kind::Call)? else { return None };
    let (storage, offset, shape, strides) = match (&**function, arguments.items(Kind::Sequence)?) {
        ("torch._utils._rebuild_parameter", [tensor, ..]) => return view(tensor),
        ("torch._utils._rebuild_tensor_v2", [storage, offset, shape, strides, ..]) => {
            (storage, offset, shape, strides)
        }
        _ => return None,
    };
    let id = storage.items(Kind::Persistent)?.first()?.items(Kind::Sequence)?;
    let [_, Object::Global(class), Object::Text(key), ..] = id else { return None };
    let size =
        |number: &Object| if let Object::Int(n) = number { usize::try_from(*n).ok() } else { None };
    let sizes =
        |numbers: &Object| numbers.items(Kind::Sequence)?.iter().map(size).collect::<Option<_>>();
    Some(View {
        storage: key.to_string(),
        dtype: STORAGES.iter().find(|(name, _)| **name == **class)?.1,
        offset: size(offset)?,
        shape: sizes(shape)?,
        strides: sizes(strides)?,
    })
}
