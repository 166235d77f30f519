//! Reading users' files and writing ours.

use std::fs::{DirBuilder, DirEntry, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub const MIB: u64 = 1 << 20;
pub const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Larger than the default, so that a long save takes few system calls.
const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// Differs once a file has been replaced or written to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct Stamp {
    pub inode: i64,
    pub size: i64,
    pub modified: i64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from)
    }
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        let modified = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
        Self { inode: file.ino() as i64, size: file.len() as i64, modified }
    }
}

/// Reads a source to its end, unless it holds more than `limit` bytes.
pub fn read_limited(source: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is over the limit of {} MiB", limit / MIB);
    Ok(bytes)
}

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || {
        let metadata = path.metadata()?;
        // A pipe or a device might never end.
        ensure!(metadata.is_file(), "it is {}", if metadata.is_dir() { "a folder" } else { "not a regular file" });
        ensure!(metadata.len() <= limit, "it is over the limit of {} MiB", limit / MIB);
        Ok(std::fs::read(path)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let first_bad = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        bail!("line {} is not UTF-8 text; save it as UTF-8", line_at(&text, first_bad));
    }
    Ok(text)
}

pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    Ok(decode(&read(path, limit)?).with_context(|| path.display().to_string())?.into_owned())
}

/// Windows ends a line with two characters.
pub fn with_line_feeds(text: String) -> String {
    if text.contains("\r\n") { text.replace("\r\n", "\n") } else { text }
}

/// The line, from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count() + 1
}

/// What is in a folder, and nothing if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

/// The regular files at or under `start`, as paths from `root`. No link is followed, also not on the way to `start`.
pub fn all_under(root: &Path, start: &Path) -> Vec<PathBuf> {
    if start.ancestors().any(|part| part != Path::new("") && root.join(part).is_symlink()) {
        return Vec::new();
    }
    let entries = ignore::WalkBuilder::new(root.join(start)).standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.into())).collect()
}

/// It makes the folder too. git compares the time of an index with the files' own, to tell which of them it must read.
pub fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder_of(to))?;
    std::fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}

/// Creates it, and the folders above it, so that only their owner can enter them.
pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that create a file which only its owner can read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a new or renamed file's name durable.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

/// Writes a private file whole or not at all. A link is written through, not replaced.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let attempt = || {
        ensure!(target.metadata().map_or(true, |metadata| metadata.is_file()), "it is not a regular file");
        ensure!(folder_of(&target).is_dir(), "the folder {} does not exist", folder_of(&target).display());
        let mut file =
            BufWriter::with_capacity(WRITE_BUFFER_BYTES, tempfile::NamedTempFile::new_in(folder_of(&target))?);
        write(&mut file)?;
        let file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.as_file().sync_data()?;
        file.persist(&target).map_err(|failure| failure.error)?;
        Ok(sync_folder_of(&target)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub fn digest(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = xxhash_rust::xxh3::Xxh3Default::new();
    for piece in pieces {
        hash.update(piece.as_ref());
    }
    format!("{:032x}", hash.digest128())
}

/// Milliseconds since 1970.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// Raises the process's limit, which is often as low as 256 or 1,024.
pub fn allow_many_open() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    /// macOS takes no more.
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(WANTED, |most| most.min(WANTED));
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).ok();
    }
}
