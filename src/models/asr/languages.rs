//! What corpora call the languages that Whisper knows.

/// ISO 639's code for a language that is not known.
pub const UNDETERMINED: &str = "und";

/// Each entry is Whisper's code, and then the language's other ISO 639 codes and its English names.
const LANGUAGES: &str = "
    af afr afrikaans, am amh amharic, ar ara arabic, as asm assamese, az aze azerbaijani,
    ba bak bashkir, be bel belarusian, bg bul bulgarian, bn ben bengali bangla, bo bod tibetan,
    br bre breton, bs bos bosnian, ca cat catalan valencian, cs ces cze czech, cy cym welsh,
    da dan danish, de deu ger german, el ell gre greek, en eng english, es spa spanish castilian,
    et est estonian, eu eus basque, fa fas persian farsi, fi fin finnish, fo fao faroese,
    fr fra fre french, gl glg galician, gu guj gujarati, ha hau hausa, haw hawaiian,
    he heb iw hebrew, hi hin hindi, hr hrv croatian, ht hat haitian, hu hun hungarian,
    hy hye armenian, id ind indonesian, is isl icelandic, it ita italian, ja jpn japanese,
    jw jv jav javanese, ka kat georgian, kk kaz kazakh, km khm khmer, kn kan kannada,
    ko kor korean, la lat latin, lb ltz luxembourgish letzeburgesch, ln lin lingala, lo lao,
    lt lit lithuanian, lv lav latvian, mg mlg malagasy, mi mri maori, mk mkd macedonian,
    ml mal malayalam, mn mon mongolian, mr mar marathi, ms msa malay, mt mlt maltese,
    my mya burmese myanmar, ne nep nepali, nl nld dut dutch flemish, nn nno nynorsk,
    no nor nb nob norwegian, oc oci occitan, pa pan punjabi panjabi, pl pol polish,
    ps pus pashto pushto, pt por portuguese, ro ron romanian moldavian moldovan, ru rus russian,
    sa san sanskrit, sd snd sindhi, si sin sinhala sinhalese, sk slk slovak,
    sl slv slovenian slovene, sn sna shona, so som somali, sq sqi albanian, sr srp serbian,
    su sun sundanese, sv swe swedish, sw swa swh swahili, ta tam tamil, te tel telugu,
    tg tgk tajik, th tha thai, tk tuk turkmen, tl tgl fil tagalog filipino, tr tur turkish,
    tt tat tatar, uk ukr ukrainian, ur urd urdu, uz uzb uzbek, vi vie vietnamese, yi yid yiddish,
    yo yor yoruba, yue cantonese, zh zho chi cmn chinese mandarin,";

/// Whisper's code for `tag`, in any case. A region, as in `zh-CN` or `English (US)`, is ignored.
pub fn code(tag: &str) -> String {
    let tag = tag.trim_matches(['<', '|', '>']).to_lowercase();
    let name = tag.split(['-', '_', ' ']).next().unwrap_or_default();
    let known =
        LANGUAGES.split(',').find(|names| names.split_whitespace().any(|known| known == name));
    known.and_then(|names| names.split_whitespace().next()).unwrap_or(name).into()
}

/// All that the language of `tag` is called: its codes, the shortest first, and its English names.
pub fn names(tag: &str) -> Vec<String> {
    let code = code(tag);
    let known = LANGUAGES.split(',').find(|names| names.split_whitespace().next() == Some(&code));
    known.unwrap_or(&code).split_whitespace().map(String::from).collect()
}

/// Whether `code` is one of Whisper's.
pub fn is_code(code: &str) -> bool {
    LANGUAGES.split(',').any(|names| names.split_whitespace().next() == Some(code))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_and_other_codes_mean_whispers_code() {
        let tags = ["English", "<|de|>", "cmn_Hans_CN", "pt-BR", "Haitian Creole", "jv", "Klingon"];
        assert_eq!(tags.map(super::code), ["en", "de", "zh", "pt", "ht", "jw", "klingon"]);
    }
}
