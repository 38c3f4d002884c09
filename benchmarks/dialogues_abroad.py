"""Forms in Spanish and German: python benchmarks/dialogues_abroad.py --url URL

The conversations are model-written, and the forms are described in English. The customer says its
turns whatever it is asked, and never restates. A conversation is right if its last turn, which is a
yes, makes the wanted write, and no turn before it makes any.
"""

import argparse
import sys
from datetime import date, time
from typing import Annotated, Literal

from dialogues import NOW, SYSTEM, add_options, model_of, plain, speaker, table

import toolstate as ts

# It is Friday, 1 March 2019. Each conversation is its turns, and then the write that is wanted.
CONVERSATIONS = [
    (
        [
            "Buenas, ¿me podéis guardar mesa en Zalacaín para este domingo?",
            "Iremos seis, a las dos y cuarto de la tarde.",
            "Sí, eso es.",
        ],
        "table Zalacaín 2019-03-03 14:15 6",
    ),
    (
        [
            "hola, quería cenar en Botín el 21 de marzo a las 20:30, mesa para 3 personas",
            "uy, me he equivocado de hora, ponla a las 22:00",
            "sí, así está bien",
        ],
        "table Botín 2019-03-21 22:00 3",
    ),
    (
        [
            "¿Me mandáis un taxi? Vamos mi mujer y yo, nadie más.",
            "Una duda, ¿cobráis algo por las maletas?",
            "Bueno, pues vamos a Getafe.",
            "De acuerdo, pídelo.",
        ],
        "taxi Getafe 2",
    ),
    (
        [
            "Hola, tengo que hacerle una transferencia a Nuria.",
            "Mira, deja la transferencia, que ya le pago en mano. Pídeme un taxi hasta Alcorcón.",
            "Para cuatro pasajeros.",
            "Claro que sí.",
        ],
        "taxi Alcorcón 4",
    ),
    (
        [
            "Le debo sesenta y cinco euros a Ignacio, ¿se los puedes pasar?",
            "Sácalos de la corriente.",
            "Sí, confirmo.",
        ],
        "transfer Ignacio 65 checking",
    ),
    (
        [
            "Buenos días, me gustaría mandar dinero de mis ahorros.",
            "Son 320 € para Rocío.",
            "Espera, a Rocío no, que esto era para Beatriz.",
            "Exacto, muchas gracias.",
        ],
        "transfer Beatriz 320 savings",
    ),
    (
        [
            "Guten Tag, wir würden gern am 16. März bei Borchardt essen und bräuchten einen Tisch.",
            "Darf man da eigentlich einen Hund mitbringen?",
            "Also, wir kommen zu fünft, um 18:45 Uhr.",
            "Ja, das stimmt so.",
        ],
        "table Borchardt 2019-03-16 18:45 5",
    ),
    (
        [
            "Können Sie mir ein Taxi rufen?",
            "Doch kein Taxi, wir laufen. Reservieren Sie uns lieber einen Tisch bei Tantris.",
            "Heute Abend um acht, vier Leute.",
            "Jawohl, vielen Dank.",
        ],
        "table Tantris 2019-03-01 20:00 4",
    ),
    (
        [
            "hallo, bräuchte mal ein taxi",
            "es soll nach Potsdam gehen",
            "nur ich, sonst fährt keiner mit",
            "jep, gerne",
        ],
        "taxi Potsdam 1",
    ),
    (
        [
            "Schicken Sie uns bitte ein Taxi, wir wollen mit drei Personen nach Altona.",
            "Moment, nicht Altona, wir müssen nach Blankenese.",
            "Ja, so können Sie es bestellen.",
        ],
        "taxi Blankenese 3",
    ),
    (
        [
            "Hallo, Friederike bekommt noch Geld von mir, das würde ich gern überweisen.",
            "Fünfundsiebzig Euro.",
            "Das soll vom Girokonto abgehen.",
            "Ja, alles korrekt.",
        ],
        "transfer Friederike 75 checking",
    ),
    (
        [
            "Bitte 450 € an Matthias schicken, von meinem Girokonto.",
            "Halt, da ist nicht genug drauf. Nimm das Sparkonto.",
            "Okay, mach das so.",
        ],
        "transfer Matthias 450 savings",
    ),
]


def forms_of(writes):
    def book_table(restaurant: str, day: date, time: time, people: int) -> None:
        """Book a table at a restaurant."""
        writes.append(f"table {restaurant} {day} {time:%H:%M} {people}")

    def order_taxi(destination: str, passengers: int) -> None:
        """Order a taxi."""
        writes.append(f"taxi {destination} {passengers}")

    def transfer_money(
        recipient: Annotated[str, "Who gets the money"],
        amount: int,
        account: Annotated[Literal["checking", "savings"], "The account that pays"],
    ) -> None:
        """Transfer money to a person."""
        writes.append(f"transfer {recipient} {amount} {account}")

    return ts.Workflow.of_forms(map(ts.Form, (book_table, order_taxi, transfer_money)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    model, results = model_of(parser.parse_args()), []
    for turns, wanted in CONVERSATIONS:
        writes = []
        engine = ts.Engine(model, workflow=forms_of(writes), system=SYSTEM, clock=lambda: NOW)
        say = speaker(engine, writes)
        said = [(turn, say(turn)) for turn in turns if not writes]
        right = len(said) == len(turns) and [*map(plain, writes)] == [plain(wanted)]
        verdict = "right" if right else "wrong" if writes else "unfinished"
        results.append({"verdict": verdict, "restatings": 0, "turns": said})
        print(verdict, writes, said, file=sys.stderr)
    print(table(f"{model.name}, Spanish and German", results, model))


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
