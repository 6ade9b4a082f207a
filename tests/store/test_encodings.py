import pytest

from pawl.base.encoding import encoding_of

NAMES = {
    "cp1252": ["Bäckerei Müller", "Crêperie du Marché", "Café Nero £4", "São Paulo"],
    "cp1251": ["Аптека", "Такси", "Зарплата", "Продукты"],
    "cp1253": ["Φαρμακείο", "Ενοίκιο", "Μισθός", "Καφές"],
    "cp1254": ["Maaş ödemesi", "Doğalgaz faturası", "Kırtasiye", "Alışveriş"],  # noqa: RUF001
    "cp1255": ["משכורת", "בית מרקחת", "שכר דירה", "מכולת"],
    "cp1256": ["صيدلية", "الراتب", "إيجار الشقة", "مطعم"],
    "cp874": ["เงินเดือน", "ค่าเช่าบ้าน", "ร้านขายยา", "ค่าไฟฟ้า"],
    "cp932": ["給与", "コンビニ", "家賃", "電気料金"],
    "cp949": ["급여", "편의점", "월세", "전기 요금"],
    "gb18030": ["工资", "房租", "餐厅", "电费"],
}
SHORT_TEXTS = {
    "cp1252": [
        *("café", "Müller;12,50 €\n", "El niño", "São Paulo", "Zoë and Chloë", "Straße 5", "20 °C", "façade"),
        "item,price\n" + "Taxi,£40\nLunch,£12.50\nTrain ticket,£86\nHotel,£120\nParking,£3\n",
        *("item,price\nTaxi,£40\n", "naïve", "5µm", "½ cup", "Ærø"),
        "It’s Bob’s turn, and he’s late.",  # noqa: RUF001
    ],
    "cp1251": ["Привет", "name,city\nAnn,Москва\n"],
    "gbk": ["你好世界", "name,city\nAnn,北京\n"],
    "shift_jis": ["こんにちは", "name,city\nAnn,東京\n"],
}


def statement(payees):
    return "date,payee,amount\r\n" + "".join(f"01/03/2026,{payee},12.50\r\n" for payee in payees)


@pytest.mark.parametrize("times", [1, 500])
@pytest.mark.parametrize("code_page", NAMES)
def test_a_table_is_read_in_its_own_code_page_on_an_english_machine(monkeypatch, code_page, times):
    monkeypatch.setenv("LANGUAGE", "en_GB")
    text = statement(NAMES[code_page] * times)
    assert (data := text.encode(code_page)).decode(encoding_of(data)) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("rows", [50, 3000])
def test_a_few_accents_in_an_english_table_are_not_taken_for_chinese(encoding, rows):
    text = statement(["British Gas", "Tesco Stores"] * rows + ["Müller", "Crêperie", "Søren"])
    assert (data := text.encode(encoding)).decode(encoding_of(data)) == text


@pytest.mark.parametrize("data", [b"", b"plain", "Grüße aus Köln, Zoë".encode()[:-1], bytes(range(256))])
def test_ascii_text_that_is_cut_off_and_binaries_get_utf_8(data):
    assert encoding_of(data) == "utf-8"


@pytest.mark.parametrize("code_page", SHORT_TEXTS)
def test_short_texts_are_read_in_their_own_code_page(code_page):
    files = [text.encode(code_page) for text in SHORT_TEXTS[code_page]]
    assert [data.decode(encoding_of(data)) for data in files] == SHORT_TEXTS[code_page]
