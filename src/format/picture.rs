//! An image in a form that every API takes, since any history can go to any model.

use std::io::Cursor;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{self, PngEncoder};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgba, RgbaImage};

use crate::os::files::MIB;
use crate::session::{Image, Text};

/// Anthropic's limits are the lowest: 5 MB as base64, and this many pixels a side in a request with many images.
const MOST_BYTES: usize = 5_000_000 / 4 * 3;
const LONGEST_SIDE: u32 = 2000;
/// About 90 megapixels in colour. A decoder may need three times as much while it works.
const LARGEST_DECODED: u64 = 256 * MIB;
/// In characters of Base64. Most headers end within it.
const USUAL_HEADER: usize = 4096;
/// Small print stays legible.
const JPEG_QUALITY: u8 = 85;

pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    let known = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];
    image::guess_format(bytes).ok().filter(|format| known.contains(format)).map(|format| format.to_mime_type())
}

/// One within the limits stays as it is, unless it is a GIF, which Ollama and Gemini refuse.
pub fn within_limits(name: &str, bytes: &[u8], media_type: &str) -> Result<Image> {
    let image = |bytes: &[u8], media_type: &str| Image {
        name: name.into(),
        media_type: media_type.into(),
        base64: Text::new(&BASE64_STANDARD.encode(bytes)),
    };
    let is_too_wide = longest_side(bytes).is_some_and(|side| side > LONGEST_SIDE);
    if bytes.len() <= MOST_BYTES && !is_too_wide && media_type != "image/gif" {
        return Ok(image(bytes, media_type));
    }
    let (encoded, format) = encode_within_limits(decode_scaled(bytes)?, media_type != "image/jpeg")?;
    Ok(image(&encoded, format.to_mime_type()))
}

/// Earlier versions stored such images.
pub fn is_too_wide(image: &Image) -> bool {
    let whole = image.base64.escaped().as_bytes();
    let side_in = |base64: &[u8]| longest_side(&BASE64_STANDARD.decode(base64).ok()?);
    whole.get(..USUAL_HEADER).and_then(side_in).or_else(|| side_in(whole)).is_some_and(|side| side > LONGEST_SIDE)
}

fn longest_side(bytes: &[u8]) -> Option<u32> {
    let (width, height) = ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok()?.into_dimensions().ok()?;
    Some(width.max(height))
}

/// It is scaled first, since turning it or adding channels would copy all of it.
fn decode_scaled(bytes: &[u8]) -> Result<DynamicImage> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(LARGEST_DECODED);
    let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        decoder.total_bytes() <= LARGEST_DECODED,
        "its {width} × {height} pixels would take more than {} MiB",
        LARGEST_DECODED / MIB
    );
    let orientation = decoder.orientation()?;
    let mut picture = scaled(DynamicImage::from_decoder(decoder)?, LONGEST_SIDE);
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn scaled(picture: DynamicImage, side: u32) -> DynamicImage {
    match picture.width().max(picture.height()) {
        own if own <= side => picture,
        // Averaging needs no buffer, but makes text ragged where less than two pixels go into one.
        own if own >= 2 * side => picture.thumbnail(side, side),
        _ => picture.resize(side, side, FilterType::CatmullRom),
    }
}

fn encode_within_limits(picture: DynamicImage, may_be_drawing: bool) -> Result<(Vec<u8>, ImageFormat)> {
    if may_be_drawing {
        let mut png = Vec::new();
        picture.write_with_encoder(PngEncoder::new_with_quality(
            &mut png,
            png::CompressionType::Default,
            png::FilterType::Adaptive,
        ))?;
        if png.len() <= MOST_BYTES {
            return Ok((png, ImageFormat::Png));
        }
    }
    let mut on_white = RgbaImage::from_pixel(picture.width(), picture.height(), Rgba([u8::MAX; 4]));
    imageops::overlay(&mut on_white, &picture.to_rgba8(), 0, 0);
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&on_white)?;
    if jpeg.len() <= MOST_BYTES {
        return Ok((jpeg, ImageFormat::Jpeg));
    }
    let side = picture.width().max(picture.height()) * 3 / 4;
    encode_within_limits(scaled(picture, side), may_be_drawing)
}
