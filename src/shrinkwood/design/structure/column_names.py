"""What a column's name says of it, in English or French: a time, a unit, or a plain variable."""

import re
import unicodedata
from typing import Literal


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TIMES = _vocabulary(
    """year yr annee an exercice millesime semester semestre quarter qtr trimestre trim month mois
    week wk semaine day jour hour heure minute date datetime timestamp horodatage time temps t
    period periode wave vague round season saison visit visite occasion session seance trend
    mon mth yearmonth yearmon yearqtr ym yq"""
)
_DURATIONS = _vocabulary("years annees months weeks semaines days jours hours heures minutes times")
_OF_TIME = _vocabulary(
    "survey enquete fiscal calendar civile scolaire obs observation study etude interview point"
)
_SURE_IDENTIFIERS = _vocabulary("id uuid identifiant identifier matricule")
_IDENTIFIERS = _SURE_IDENTIFIERS | _vocabulary("ident siren siret nir ssn ipp")
_NUMBERINGS = _vocabulary("no n nr num number numero code cod key cle ref name nom index")
_PARTICLES = _vocabulary("of the de du d l la fe factor c")
_INDIVIDUALS = _vocabulary(
    """subject subj sujet patient pat participant individual individu indiv person personne pers
    respondent repondant volunteer volontaire child enfant pupil eleve student etudiant worker
    employee salarie customer client user utilisateur player joueur athlete mother mere donor
    donneur animal rat mouse souris chick cow vache pig dog chien sheep brebis bird oiseau tree
    arbre plant plante household hh menage foyer family famille couple litter portee firm firme
    entreprise societe etablissement school ecole lycee classroom hospital hopital clinic clinique
    doctor physician medecin teacher enseignant farm ferme exploitation herd troupeau cluster grappe
    psu mom business twin jumeau judge juge rater interviewer enqueteur"""
)
_PLACES = _vocabulary(
    """country pays nation state etat province region county canton departement dept district city
    ville town commune municipality village site centre center store magasin shop agence branch
    company compagnie bank banque plot parcelle block bloc batch lot team equipe unit unite class
    classe vill airline nest nid community facility restaurant college university universite station
    pair paire case cas dossier iso"""
)
_VARIABLES = _vocabulary(
    """age dose conc concentration temp temperature size taille weight poids height length price
    prix income revenu educ education exper experience grade score rank rang level niveau count
    nombre nb distance depth speed rate taux percent pct amount montant treatment traitement trt
    type category categorie cat variety variete species espece brand marque occupation occ
    profession csp industry secteur sector cause diagnosis diagnostic product produit item
    question variable condition method methode lat latitude lon long longitude row col column"""
)
_SHORT_ID = r"(?!(?:a|b|k|m|pa|ac|gr|vo|la)id$)[a-z]{1,2}id"  # pid or hhid, and not paid
_GLUED_IDENTIFIER = re.compile(
    rf"id(?:code|num|no|nr|men|ind)|{_SHORT_ID}"
    r"|(?:sch|dist|fam|cust|emp|resp|stud?|u?subj)(?:id|no|num)|nr|gvkey|permno"
)
_IDENTIFIER_NAME = re.compile(
    rf"(?i:(?:^|[\W_])(?:{'|'.join(_SURE_IDENTIFIERS)})(?:$|[\W_]))|[a-z]I[dD]$"
    r"|(?i:^(?:(?:no|n°|num|num[ée]ro|code)[\W_]*)?"
    r"(?:patient|subject|sujet|participant|individu|respondent|r[ée]pondant)"
    r"(?:[\W_]*(?:id|no|num|number|code))?$)"
)
_NUMBERING_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:no|n°|num|num[ée]ro|code|index|row|unnamed|sire[nt])(?:$|[\W_])"
    r"|^(?:ident\w*|id(?!ea|le)[a-z]{2,5})$"
    rf"|^{_SHORT_ID}$|^(?:serial|ssn|seqn|nir)(?:[\W_]*(?:no|number))?$"
    r"|^(?:case|cust|customer|client|emp|firm|obs|order|parcel|pat|pers|person|rec|record|resp"
    r"|row|student|subj|user)(?:id|no|num|number)$"
)
_SUFFIX = re.compile(r"(?<=..)(?:id|no|nr|num|number|code|name)$")


def words_of(name: str) -> list[str]:
    """In lower case, without accents or digits: "AnnéeEnquête_2" gives annee and enquete."""
    plain = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower())


def _nouns(name: str) -> set[str]:
    return set(words_of(name)) - _IDENTIFIERS - _NUMBERINGS - _PARTICLES


def names_time(name: str) -> bool:
    """Whether it names a time and nothing else, unlike "firm_year" or "part_time"."""
    nouns = _nouns(name) - _OF_TIME
    return bool(nouns) and nouns <= _TIMES | _DURATIONS


def mentions_time(name: str) -> bool:
    words = words_of(name)
    return bool(_TIMES.intersection(words) or re.search("year|yr|annee|date", "".join(words)))


def names_variable(name: str) -> bool:
    """Whether it names a measurement or a classification, which no layout makes a unit."""
    return bool(_VARIABLES.intersection(words_of(name))) and not unit_kind(name)


def names_identifier(name: str) -> bool:
    """Whether its name is enough to set it aside, even if its values repeat: "id", "patient_no".

    That is stricter than `unit_kind`, whose word the table's layout must confirm.
    """
    return bool(_IDENTIFIER_NAME.search(name))


def names_numbering(name: str) -> bool:
    """Whether it is an identifier if no value repeats: "code", "row", "custno"."""
    return bool(_NUMBERING_NAME.search(name))


def _is_glued_identifier(word: str) -> bool:
    """Such as "pid", "idpatient" or "famno"."""
    is_prefixed = word.startswith("id") and word[2:] in _INDIVIDUALS | _PLACES
    return is_prefixed or bool(_GLUED_IDENTIFIER.fullmatch(word))


def unit_kind(name: str) -> Literal["identifier", "individual", "place"] | None:
    """An identifier, such as "id_ménage"; less surely an individual, such as "patient" or "pid"; or
    a place, such as "state", "site" or any "code", which is as often an ordinary factor."""
    words, nouns = words_of(name), _nouns(name)
    if _IDENTIFIERS.intersection(words):
        return "identifier"
    if any(map(_is_glued_identifier, words)):
        return "individual"
    stems = {_SUFFIX.sub("", noun) for noun in nouns}
    if nouns and (nouns <= _INDIVIDUALS or stems <= _INDIVIDUALS):
        return "individual"
    if nouns and (nouns <= _PLACES | _INDIVIDUALS or stems <= _PLACES):
        return "place"
    is_code = "numero" in words or any(word.endswith("code") for word in words)
    return "place" if is_code and _VARIABLES.isdisjoint(words) else None
