//! An image in a form that every API takes, since any history can go to any model.

use std::io::Cursor;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgba, RgbaImage, imageops};

use crate::session::{Image, Text};

/// Anthropic's limits are the lowest: 5 MB as base64, and this many pixels a side.
const MOST_BYTES: usize = 5_000_000 / 4 * 3;
const LONGEST_SIDE: u32 = 8000;
/// No model reads more, so a picture that has to change anyway gets no more.
const MOST_PIXELS: f64 = 8e6;
/// Small print stays legible.
const JPEG_QUALITY: u8 = 85;
const SHRINK_BY: f64 = 0.75;

pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    let known = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];
    image::guess_format(bytes).ok().filter(|format| known.contains(format)).map(|format| format.to_mime_type())
}

/// One within the limits stays as it is, unless it is a GIF, which Ollama and Gemini refuse.
pub fn fitted(name: &str, bytes: &[u8], media_type: &str) -> Result<Image> {
    let image = |bytes: &[u8], media_type: &str| Image {
        name: name.into(),
        media_type: media_type.into(),
        base64: Text::new(&BASE64_STANDARD.encode(bytes)),
    };
    let reader = || ImageReader::new(Cursor::new(bytes)).with_guessed_format();
    let must_change = |(width, height): (u32, u32)| width.max(height) > LONGEST_SIDE || media_type == "image/gif";
    if bytes.len() <= MOST_BYTES && !reader()?.into_dimensions().is_ok_and(must_change) {
        return Ok(image(bytes, media_type));
    }
    let mut decoder = reader()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let (encoded, format) = encode_within_limits(picture.into_rgba8(), media_type != "image/jpeg")?;
    Ok(image(&encoded, format.to_mime_type()))
}

fn encode_within_limits(original: RgbaImage, may_be_drawing: bool) -> Result<(Vec<u8>, ImageFormat)> {
    let (width, height) = (f64::from(original.width()), f64::from(original.height()));
    let mut scale = (f64::from(LONGEST_SIDE) / width.max(height)).min((MOST_PIXELS / (width * height)).sqrt()).min(1.0);
    loop {
        let side = |length: f64| ((length * scale) as u32).max(1);
        let picture = imageops::thumbnail(&original, side(width), side(height));
        if may_be_drawing {
            let mut png = Cursor::new(Vec::new());
            picture.write_to(&mut png, ImageFormat::Png)?;
            if png.get_ref().len() <= MOST_BYTES {
                return Ok((png.into_inner(), ImageFormat::Png));
            }
        }
        let mut on_white = RgbaImage::from_pixel(picture.width(), picture.height(), Rgba([u8::MAX; 4]));
        imageops::overlay(&mut on_white, &picture, 0, 0);
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&on_white)?;
        if jpeg.len() <= MOST_BYTES {
            return Ok((jpeg, ImageFormat::Jpeg));
        }
        scale *= SHRINK_BY;
    }
}
