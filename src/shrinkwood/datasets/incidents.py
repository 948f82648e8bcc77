"""Invented incident reports, to try the methods for text. No real event or person is described."""

import re

import numpy as np
import pandas as pd

from shrinkwood.errors import check_choice, check_integer

# A sentence draws one of the choices between each pair of braces. In French, "·e" is an ending
# that agrees with the subject, and "[a/b]" is its singular and plural.
_FRENCH = {
    "vol": (
        "{subject} {masqué·e|cagoulé·e|ganté·e|pressé·e} [a/ont] {volé|dérobé|emporté|arraché} {un"
        " sac|un portefeuille|des bijoux|un téléphone|un ordinateur|une montre|de l'argent}.",
        "La {serrure|porte|fenêtre|vitrine} {du garage|de l'appartement|du magasin|de la cave} a"
        " été {forcée|fracturée|brisée} avec {un tournevis|un levier|une pince|un marteau}.",
        "{Le propriétaire|La gérante|Le locataire|La cliente} {signale|constate|déclare} le vol"
        " {d'un vélo|de bijoux|d'un sac|de la caisse|d'outils|d'une tablette}.",
        "{subject} {masqué·e|cagoulé·e|inconnu·e} [a/ont] pris la fuite avec {le butin|l'argent|le"
        " sac} {à pied|par le jardin|par l'escalier|dans la foule}.",
        "Après {le vol|le cambriolage|l'effraction}, {des indices|des outils|des gants} ont été"
        " retrouvés près {du coffre|de la porte|des tiroirs|de l'armoire}.",
    ),
    "accident": (
        "{Une voiture|Un camion|Une moto|Un autobus|Une camionnette} a {percuté|heurté|renversé}"
        " {un cycliste|un piéton|un poteau|une barrière|un véhicule} au {carrefour|virage|feu}.",
        "La chaussée était {glissante|mouillée|verglacée|étroite} et le {conducteur|chauffeur} n'a"
        " pas pu {freiner|ralentir|éviter le choc|garder le contrôle}.",
        "{subject} {blessé·e|choqué·e|étourdi·e} dans {la collision|l'accident} [a/ont] reçu des"
        " soins {à l'hôpital|dans l'ambulance|des pompiers|sur le trottoir}.",
        "Le véhicule {endommagé|accidenté|immobilisé} a été {remorqué|déplacé|examiné} et la"
        " circulation {rétablie|déviée|interrompue|ralentie}.",
        "Selon {le conducteur|la conductrice|le passager}, la collision est due {à la vitesse|au"
        " brouillard|à un pneu crevé|à un refus de priorité|à la pluie}.",
    ),
    None: (
        "Les faits se sont produits {lundi|mardi|mercredi|jeudi|vendredi|samedi|dimanche} {matin|"
        "soir|midi|dans la nuit} près {de la gare|du marché|de l'école|du parc|de la mairie|du"
        " pont}.",
        "{Un témoin|Une voisine|Un passant|Une commerçante|Le gardien} a {appelé|prévenu|alerté}"
        " {le commissariat|la patrouille|les agents|le standard}.",
        "{subject} {posé·e|présent·e|agité·e|âgé·e|fatigué·e} [a/ont] {donné|confirmé|complété} {un"
        " témoignage|une déclaration|le récit|une description}.",
        "{Des photographies|Des images|Des notes|Des mesures} ont été {jointes|ajoutées|versées} au"
        " {dossier|rapport|procès-verbal|registre}.",
        "Le quartier était {désert|animé|sombre|bruyant|tranquille} à l'arrivée {de l'équipe|des"
        " agents|de la patrouille}.",
    ),
}
_ENGLISH = {
    "theft": (
        "{subject}, {masked|hooded|gloved|hurried}, {stole|snatched|grabbed|took} {a bag|a wallet|"
        "jewels|a phone|a laptop|a watch|money}.",
        "The {lock|door|window|gate} of the {garage|flat|shop|cellar} was {forced|broken|smashed}"
        " with {a screwdriver|a crowbar|pliers|a hammer}.",
        "The {owner|manager|tenant|customer} {reports|noticed|declared} the theft of {a bicycle|"
        "jewels|a bag|the till|tools|a tablet}.",
        "{subject}, {masked|hooded|unknown}, fled with the {loot|money|bag} {on foot|through the"
        " garden|down the stairs|into the crowd}.",
        "After the {theft|burglary|raid}, {fingerprints|tools|gloves} were found near the {safe|"
        "door|drawers|wardrobe}.",
    ),
    "accident": (
        "A {car|lorry|motorcycle|bus|van} {hit|struck|clipped} a {cyclist|pedestrian|pole|barrier|"
        "vehicle} at the {junction|bend|lights}.",
        "The road was {slippery|wet|icy|narrow} and the {driver|motorist} could not {brake|slow"
        " down|avoid the impact|keep control}.",
        "{subject}, {injured|shocked|dazed} in the {collision|accident}, received care {in"
        " hospital|in the ambulance|from firefighters|on the pavement}.",
        "The {damaged|wrecked|stranded} vehicle was {towed|moved|examined} and traffic was"
        " {restored|diverted|halted|slowed}.",
        "According to the {driver|rider|passenger}, the collision was due to {speed|fog|a burst"
        " tyre|a missed signal|rain}.",
    ),
    None: (
        "It happened on {Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday} {morning|"
        "evening|afternoon|night} near the {station|market|school|park|library|bridge}.",
        "A {witness|neighbour|visitor|shopkeeper|caretaker} {called|warned|alerted} the {police|"
        "patrol|officers|switchboard}.",
        "{subject}, {calm|worried|young|elderly|tired}, {gave|confirmed|completed} {a statement|an"
        " account|the story|a description}.",
        "{Photographs|Images|Notes|Measurements} were {attached|added|copied} to the {file|report|"
        "record|register}.",
        "The area was {deserted|busy|dark|noisy|quiet} when the {team|officers|patrol} arrived.",
    ),
}
_SENTENCES = {"fr": _FRENCH, "en": _ENGLISH}
# Each subject with its French ending.
_SUBJECTS = {
    "fr": (("Un homme", ""), ("Une femme", "e"), ("Deux hommes", "s"), ("Deux femmes", "es")),
    "en": (("A man", ""), ("A woman", ""), ("Two men", ""), ("Two women", "")),
}
_OFF_TOPIC = 0.1


def reports(n: int = 100, language: str = "fr", random_state: int | None = 0) -> pd.DataFrame:
    """Draw synthetic incident reports: `report` is the text and `label` the type of incident.

    A report mixes three sentences about a theft or a road accident with two that could be about
    either. One telling sentence in ten belongs to the other type, so no word is a perfect guide.

    >>> import shrinkwood as sw
    >>> sorted(sw.datasets.reports(100, "fr")["label"].unique())
    ['accident', 'vol']
    """
    check_integer("n", n)
    check_choice("language", language, _SENTENCES)
    check_integer("random_state", random_state, 0, optional=True)
    rng = np.random.default_rng(random_state)
    sentences = _SENTENCES[language]
    labels = [label for label in sentences if label]
    rows = []
    for kind in rng.permutation(n) % 2:
        about = [labels[kind ^ (rng.random() < _OFF_TOPIC)] for _ in range(3)]
        opening, closing = (sentences[None][i] for i in np.sort(rng.permutation(5)[:2]))
        telling = (sentences[a][i] for a, i in zip(about, rng.permutation(5), strict=False))
        text = " ".join(_fill(sentence, language, rng) for sentence in (opening, *telling, closing))
        rows.append((text, labels[kind]))
    table = pd.DataFrame(rows, columns=["report", "label"])
    table.attrs["synthetic"] = True
    return table


def _fill(sentence: str, language: str, rng: np.random.Generator) -> str:
    def draw(match: re.Match[str]) -> str:
        choices = match[1].split("|")
        return choices[rng.integers(len(choices))]

    subject, ending = _SUBJECTS[language][rng.integers(4)]
    sentence = re.sub(r"\{(.*?)\}", draw, sentence.replace("{subject}", subject))
    sentence = re.sub(r"\[(.*?)/(.*?)\]", r"\2" if "s" in ending else r"\1", sentence)
    return sentence.replace("·e", ending)
