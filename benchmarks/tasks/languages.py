"""Ten tasks of `shop` in other languages, model-translated. The tools stay in English."""

SPANISH = {
    4: ["¿En qué ciudad vive Bruno Silva?"],
    5: ["¿Dónde está el paquete LM238?"],
    6: ["Reembolsa 12,50 del pedido A-5540."],
    11: ["¿Cuál fue el total del último pedido de Alice Moreau?"],
    12: ["¿Dónde está el paquete del último pedido del cliente C-227?"],
    13: ['Envía a Bruno Silva un correo con el texto "Your kettle is on its way".'],
    16: ["Reembolsa 10 del último pedido de Alice Moreau."],
    17: ["Reembolsa íntegramente el último pedido de Bruno Silva."],
    19: ["Reembolsa 20 del último pedido de Omar Haddad."],
    23: ["¿Cuál es el último pedido del cliente C-905?", "Reembolsa 5 de ese pedido."],
}
GERMAN = {
    4: ["In welcher Stadt wohnt Bruno Silva?"],
    5: ["Wo ist das Paket LM238?"],
    6: ["Erstatte 12,50 für die Bestellung A-5540."],
    11: ["Wie hoch war die Summe der letzten Bestellung von Alice Moreau?"],
    12: ["Wo ist das Paket der letzten Bestellung des Kunden C-227?"],
    13: ['Schicke Bruno Silva eine E-Mail mit dem Text "Your kettle is on its way".'],
    16: ["Erstatte 10 für die letzte Bestellung von Alice Moreau."],
    17: ["Erstatte die letzte Bestellung von Bruno Silva vollständig."],
    19: ["Erstatte 20 für die letzte Bestellung von Omar Haddad."],
    23: ["Was ist die letzte Bestellung des Kunden C-905?", "Erstatte davon 5."],
}
LANGUAGES = {"en": dict.fromkeys(SPANISH), "es": SPANISH, "de": GERMAN}
