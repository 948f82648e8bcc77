"""Invented incident reports, to try the methods for text. No real event or person is described."""

import re

import numpy as np
import pandas as pd

from shrinkwood.errors import check_choice, check_integer

# A sentence draws one of the choices between each pair of braces. In French, "·e" is an ending
# that agrees with the subject, and "[a/b]" is its singular and plural.
_FRENCH = {
    "vol": (
        "{subject} {masqué·e|cagoulé·e|ganté·e|armé·e} et {pressé·e|menaçant·e|violent·e} [a/ont]"
        " {volé|dérobé|emporté|arraché} {un sac|un portefeuille|un bijou|un téléphone|un"
        " ordinateur} {neuf|précieux|coûteux}.",
        "La {serrure|porte|fenêtre|vitrine} {du garage|de l'appartement|du magasin|de la cave} a"
        " été {forcée|fracturée|brisée} avec {un tournevis|un levier|un marteau} par un individu"
        " {masqué|cagoulé|ganté|suspect} et {discret|rapide|silencieux}.",
        "{Le propriétaire|La gérante|Le locataire|La cliente} {signale|constate|déclare} le vol"
        " {d'un vélo|d'un collier|d'un sac|d'un tableau} {neuf|précieux|coûteux} par un rôdeur"
        " {suspect|inconnu|discret}.",
        "{subject} {masqué·e|cagoulé·e|inconnu·e} et {armé·e|menaçant·e|violent·e} [a/ont] pris la"
        " fuite avec {le butin|l'argent|le sac} {à pied|par le jardin|par l'escalier|dans la"
        " foule}.",
        "Après {le vol|le cambriolage|le pillage}, {rapide|silencieux|violent}, {des indices|des"
        " outils|des gants} {suspects|inconnus} ont été retrouvés près {du coffre|de la porte|des"
        " tiroirs|de l'armoire}.",
    ),
    "accident": (
        "{Une voiture|Un camion|Une moto|Un autobus|Une camionnette} a {percuté|heurté|renversé}"
        " {un cycliste|un piéton|un motard} {imprudent|distrait} au {carrefour|virage|croisement}"
        " {dangereux|étroit|glissant}.",
        "La chaussée était {glissante|mouillée|verglacée|étroite} et le {conducteur|chauffeur},"
        " {ivre|distrait|imprudent}, n'a pas pu {freiner|ralentir|maîtriser} son véhicule.",
        "{subject} {blessé·e|choqué·e|étourdi·e} dans {un choc|un accident} {frontal|grave|brutal}"
        " [a/ont] reçu des soins {à l'hôpital|dans l'ambulance|des pompiers|sur le trottoir}.",
        "Le véhicule {endommagé|accidenté} a été {remorqué|déplacé|examiné} et la circulation"
        " {rétablie|déviée|interrompue} sur cet axe {dangereux|glissant|verglacé}.",
        "Selon {le conducteur|le chauffeur|le passager}, {blessé|choqué|ivre}, la collision"
        " {frontale|grave|brutale} est due {à la vitesse|au brouillard|à un pneu|à la pluie}.",
    ),
    None: (
        "Les faits se sont produits {lundi|mardi|mercredi|jeudi|vendredi|samedi|dimanche} {matin|"
        "soir|midi|dans la nuit} près {de la gare|du marché|de l'école|du parc|de la mairie|du"
        " pont}, dans un secteur {désert|animé|sombre|tranquille}.",
        "{Un témoin|Un voisin|Un passant|Un commerçant|Le gardien} {inquiet|attentif|âgé} a"
        " {appelé|prévenu|alerté} {le commissariat|la patrouille|les agents|le standard}.",
        "{subject} {posé·e|présent·e|agité·e|âgé·e|fatigué·e} [a/ont] {donné|confirmé|complété} {un"
        " témoignage|une déclaration|le récit|une description}.",
        "{Des photographies|Des images|Des notes|Des mesures} {précises|utiles} ont été {jointes|"
        "ajoutées|versées} au {dossier|rapport|procès-verbal|registre}.",
        "Le quartier était {désert|animé|sombre|bruyant|tranquille} à l'arrivée {de l'équipe|des"
        " agents|de la patrouille}.",
    ),
}
_ENGLISH = {
    "theft": (
        "{subject}, {masked|hooded|gloved|armed} and {hasty|menacing|violent}, {stole|snatched|"
        "grabbed|took} a {new|precious|costly} {bag|wallet|jewel|phone|laptop|watch}.",
        "The {lock|door|window|gate} of the {garage|flat|shop|cellar} was {forced|broken|smashed}"
        " with {a screwdriver|a crowbar|a hammer} by a {stealthy|swift|silent}, {masked|hooded|"
        "gloved|suspicious} figure.",
        "The {owner|manager|tenant|customer} {reports|noticed|declared} the theft of a {new|"
        "precious|costly} {bicycle|necklace|bag|tablet} by a {suspicious|strange|stealthy}"
        " prowler.",
        "{subject}, {masked|hooded|strange} and {armed|menacing|violent}, fled with the {loot|"
        "money|bag} {on foot|through the garden|down the stairs|into the crowd}.",
        "After the {swift|silent|violent} {theft|burglary|raid}, {suspicious|strange}"
        " {fingerprints|tools|boots} were found near the {safe|door|drawers|wardrobe}.",
    ),
    "accident": (
        "A {car|lorry|motorcycle|bus|van} {hit|struck|clipped} a {reckless|careless} {cyclist|"
        "pedestrian|rider} at the {dangerous|narrow|slippery} {junction|bend|crossing}.",
        "The road was {slippery|wet|icy|narrow} and the {drunken|careless|reckless} {driver|"
        "motorist} could not {stop|slow|control} the vehicle.",
        "{subject}, {injured|shocked|dazed} in the {frontal|serious|brutal} {collision|accident},"
        " received care {in hospital|in the ambulance|from firefighters|on the pavement}.",
        "The {damaged|wrecked} vehicle was {towed|moved|examined} and traffic was {restored|"
        "diverted|halted} on the {dangerous|slippery|icy} stretch.",
        "According to the {injured|shocked|drunken} {driver|rider|passenger}, the {frontal|serious|"
        "brutal} collision was due to {speed|fog|a tyre|rain}.",
    ),
    None: (
        "It happened on {Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday} {morning|"
        "evening|afternoon|night} near the {deserted|busy|dark|quiet} {station|market|school|park|"
        "library|bridge}.",
        "An {anxious|attentive|elderly} {witness|neighbour|visitor|shopkeeper|caretaker} {called|"
        "warned|alerted} the {police|patrol|officers|switchboard}.",
        "{subject}, {calm|worried|young|elderly|tired}, {gave|confirmed|completed} {a statement|an"
        " account|the story|a description}.",
        "{Precise|Useful} {photographs|images|notes|measurements} were {attached|added|copied} to"
        " the {file|report|record|register}.",
        "The area was {deserted|busy|dark|noisy|quiet} when the {team|officers|patrol} arrived.",
    ),
}
_ADJECTIVES = {
    "fr": (
        "accidenté agité animé armé attentif blessé brutal bruyant cagoulé choqué coûteux dangereux"
        " discret distrait désert endommagé fatigué frontal ganté glissant grave imprudent inconnu"
        " inquiet ivre masqué menaçant mouillé neuf posé pressé précieux précis présent rapide"
        " silencieux sombre suspect tranquille utile verglacé violent âgé étourdi étroit"
    ),
    "en": (
        "anxious armed attentive brutal busy calm careless costly damaged dangerous dark dazed"
        " deserted drunken elderly frontal gloved hasty hooded icy injured masked menacing narrow"
        " new noisy precious precise quiet reckless serious shocked silent slippery stealthy"
        " strange suspicious swift tired useful violent wet worried wrecked young"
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
        topics = [labels[kind ^ (rng.random() < _OFF_TOPIC)] for _ in range(3)]
        opening, closing = (sentences[None][i] for i in np.sort(rng.permutation(5)[:2]))
        on_topic = (sentences[a][i] for a, i in zip(topics, rng.permutation(5), strict=False))
        text = " ".join(
            _fill(sentence, language, rng) for sentence in (opening, *on_topic, closing)
        )
        rows.append((text, labels[kind]))
    table = pd.DataFrame(rows, columns=["report", "label"])
    table.attrs["synthetic"] = True
    return table


def adjectives(language: str = "fr") -> list[str]:
    """The adjectives of `reports`, of which each has about eight, as a `vocabulary` to count.

    >>> import shrinkwood as sw
    >>> sw.datasets.adjectives("fr")[:3]
    ['accidenté', 'agité', 'animé']
    """
    check_choice("language", language, _ADJECTIVES)
    return _ADJECTIVES[language].split()


def _fill(sentence: str, language: str, rng: np.random.Generator) -> str:
    def draw(match: re.Match[str]) -> str:
        choices = match[1].split("|")
        return choices[rng.integers(len(choices))]

    subject, ending = _SUBJECTS[language][rng.integers(4)]
    sentence = re.sub(r"\{(.*?)\}", draw, sentence.replace("{subject}", subject))
    sentence = re.sub(r"\[(.*?)/(.*?)\]", r"\2" if "s" in ending else r"\1", sentence)
    return sentence.replace("·e", ending)
